"""Relays one OpenEnv client's WebSocket to whichever member has its episode.

The gateway gives each episode a resume key, as our own clients do, so that it can follow a move.
"""

import contextlib
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from envserver.episodes.errors import UnavailableError, UnknownSessionError
from envserver.fleet.roster import Member
from envserver.fleet.routing import LOST, Router, with_retries
from envserver.fleet.transport import Socket
from envserver.server.connections import Frame
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import PlacementRequest
from envserver_protocol.replies import Metadata, Reply, StepObservation, ToolFailure
from envserver_protocol.resuming import ResumableEpisode, number_step
from envserver_protocol.speech import MESSAGE


class Relay:
    def __init__(self, router: Router, prefix: str, client: str) -> None:
        self._router = router
        self._prefix = prefix
        self._client = client
        self._member: Member | None = None
        self._socket: Socket | None = None
        self._episode: ResumableEpisode | None = None
        self._is_in_episode = False
        """Whether the socket's session has the episode."""

    async def answer(self, frame: Frame) -> str | None:
        """None to hang up. What is malformed is left for a member to refuse."""
        message: Any = None
        with contextlib.suppress(ValueError):
            message = from_json(frame, allow_inf_nan=False) if isinstance(frame, str) else None
        match message:
            case {"type": "close"}:
                return None
            case {"type": "reset"} if isinstance(message.get("data"), dict | None):
                return await self._reset(message, message.get("data") or {})
        steps = self._episode.steps if self._episode else 0
        try:
            return await with_retries(lambda: self._in_episode(frame, message, steps))
        except UnknownSessionError as error:
            return self._unscored(message, error)

    async def close(self) -> None:
        """An episode ends with its client's socket, unless the key is the client's."""
        if self._episode and not self._episode.key_is_the_users:
            await self._end_episode()
        await self._hang_up()

    async def _reset(self, message: dict[str, Any], arguments: dict[str, Any]) -> str:
        try:
            key = PlacementRequest.for_reset(arguments).resume_key
        except ValidationError:
            return await with_retries(lambda: self._in_episode(to_json(message).decode(), None, 0))
        episode = ResumableEpisode({**arguments, "resume_key": key or None})

        async def attempt() -> str:
            try:
                await self._route(episode)
                return await self._send({**message, "data": episode.prepare_reset()})
            except UnavailableError:
                await self._hang_up()
                raise

        text = await with_retries(attempt)
        if (reply := from_json(text))["type"] == "observation":
            episode.on_reset(reply["data"])
            self._episode, self._is_in_episode = episode, True
        return text

    async def _route(self, episode: ResumableEpisode) -> None:
        """Connects to the member that has the episode, or should have it."""
        if (previous := self._episode) is not None:
            is_usable = self._is_in_episode and self._member and not self._member.status.draining
            if is_usable and episode.can_follow(previous):
                return
            if previous.key != episode.key:
                await self._end_episode()
        request = PlacementRequest(**episode.placement_request())
        await self._connect(await self._router.place(self._prefix, request, self._client))

    async def _in_episode(self, frame: Frame, message: Any, steps: int) -> str:
        """`steps` is how many had run when the message arrived."""
        episode = self._episode
        try:
            if episode is not None and not self._is_in_episode:
                await self._resume(episode)
                if episode.steps > steps:
                    frame = _as_repeat(message, episode.steps) or frame
            elif self._socket is None:
                await self._connect(self._router.roster.any_member())
            text = await self._exchange(frame)
        except UnavailableError:
            await self._hang_up()
            raise
        if episode is not None and text.startswith('{"type":"observation"'):
            episode.on_step(from_json(text)["data"])
        return text

    async def _resume(self, episode: ResumableEpisode) -> None:
        """Raises UnknownSessionError if the episode is lost."""
        await self._route(episode)
        reply = from_json(await self._send({"type": "reset", "data": episode.prepare_reset()}))
        if reply["type"] == "error":
            raise UnknownSessionError(reply["data"]["message"])
        if not episode.on_reset(reply["data"]):
            await self._close_session(reply["data"]["metadata"]["session_id"])
            await self._hang_up()
            raise UnknownSessionError(LOST)
        self._is_in_episode = True

    def _unscored(self, message: Any, error: UnknownSessionError) -> str:
        """A step gets the ending of an episode that is lost, and anything else a refusal."""
        match message:
            case {"type": "step", "data": {"tool_name": str()} | {"type": "message"} as action} if (
                self._episode
            ):
                tool_name = str(action.get("tool_name", MESSAGE))
                episode, self._episode, self._is_in_episode = self._episode, None, False
                failure = ToolFailure(error_type="transport_error", message="The server failed.")
                reply = Reply(
                    observation=StepObservation(tool_name=tool_name, error=failure),
                    reward=None,
                    done=True,
                    metadata=Metadata(
                        trajectory_id=episode.trajectory_id, status="error", reason=str(error)
                    ),
                )
                return to_json({"type": "observation", "data": reply}).decode()
        raise error

    async def _send(self, message: object) -> str:
        return await self._exchange(to_json(message).decode())

    async def _exchange(self, frame: Frame) -> str:
        assert self._member is not None
        assert self._socket is not None
        text = await self._router.transport.exchange(self._member, self._socket, frame)
        if text.startswith('{"type":"error"'):
            refusal = from_json(text)["data"]
            if refusal["code"] == "UNAVAILABLE":
                raise UnavailableError(refusal["message"])
        return text

    async def _connect(self, member: Member) -> None:
        if member is not self._member or self._socket is None:
            await self._hang_up()
            self._socket = await self._router.transport.connect(member, f"{self._prefix}/ws")
            self._member = member

    async def _end_episode(self) -> None:
        """As far as its member can be reached. Otherwise it waits out its lease."""
        episode = self._episode
        if episode is None or not episode.is_running:
            return
        if self._is_in_episode:
            await self._close_session(episode.session_id)
        self._episode = None
        await self._hang_up()  # its session has gone

    async def _close_session(self, session_id: str | None) -> None:
        assert self._member is not None
        with contextlib.suppress(EnvserverError):
            closing = {"session_id": session_id}
            await self._router.transport.ask(self._member, f"{self._prefix}/close", closing)

    async def _hang_up(self) -> None:
        socket, self._socket, self._is_in_episode = self._socket, None, False
        if socket is not None:
            await socket.close()


def _as_repeat(message: Any, number: int) -> str | None:
    """For a message that may have run as that step: a frame that does not run it again."""
    match message:
        case {"type": "step", "data": action} if number_step(action, number):
            return to_json(message).decode()
        case {"type": "mcp", "data": {"method": "tools/call"}}:
            raise UnknownSessionError("Its node was lost during an MCP call.")
    return None
