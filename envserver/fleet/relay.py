"""One stock client's WebSocket, carried to whichever member has its episode.

The gateway gives each episode a resume key, as our own clients do, so that it can follow a move.
"""

import contextlib
import secrets
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from envserver.episodes.errors import UnavailableError, UnknownSessionError
from envserver.fleet.hops import Socket
from envserver.fleet.roster import Member
from envserver.fleet.routing import LOST, Router, patiently
from envserver.server.connections import Frame
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import PlacementRequest
from envserver_protocol.replies import Metadata, Reply, StepObservation, ToolFailure


@dataclass
class _Episode:
    reset: dict[str, Any]
    key_is_ours: bool
    trajectory_id: str | None = None
    session_id: str | None = None
    steps: int = 0
    is_running: bool = False


class Relay:
    def __init__(self, router: Router, prefix: str, client: str) -> None:
        self._router = router
        self._prefix = prefix
        self._client = client
        self._member: Member | None = None
        self._socket: Socket | None = None
        self._episode: _Episode | None = None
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
        try:
            return await patiently(lambda: self._in_episode(frame, message))
        except UnknownSessionError as error:
            return self._unscored(message, error)

    async def close(self) -> None:
        """An episode ends with its client's socket, unless the key is the client's."""
        if self._episode and self._episode.key_is_ours:
            await self._end_episode()
        await self._hang_up()

    async def _reset(self, message: dict[str, Any], arguments: dict[str, Any]) -> str:
        try:
            wish = PlacementRequest(
                **{n: arguments.get(n) for n in ("task_id", "resume_key", "snapshot")}
            )
        except ValidationError:
            return await patiently(lambda: self._in_episode(to_json(message).decode(), None))
        key = wish.resume_key or secrets.token_urlsafe(24)
        episode = _Episode({**arguments, "resume_key": key}, key_is_ours=not wish.resume_key)
        frame = to_json({**message, "data": episode.reset}).decode()

        async def attempt() -> str:
            nonlocal wish
            try:
                await self._go_where_it_belongs(wish)
                return await self._exchange(frame)
            except UnavailableError:
                wish = wish.model_copy(update={"resume_key": key})  # it may have begun
                await self._hang_up()
                raise

        text = await patiently(attempt)
        if (reply := from_json(text))["type"] == "observation":
            self._episode, self._is_in_episode = episode, True
            self._follow(reply["data"])
        return text

    async def _go_where_it_belongs(self, wish: PlacementRequest) -> None:
        """A running episode passes its own place on to the next."""
        is_running = self._episode is not None and self._episode.is_running
        if is_running and self._is_in_episode and not (wish.resume_key or wish.snapshot):
            assert self._member is not None
            if not self._member.status.draining:
                return
        is_the_same = self._episode and self._episode.reset["resume_key"] == wish.resume_key
        if not is_the_same:
            await self._end_episode()
        await self._connect(await self._router.place(self._prefix, wish, self._client))

    async def _in_episode(self, frame: Frame, message: Any) -> str:
        try:
            if self._episode is not None and not self._is_in_episode:
                frame = await self._resume(self._episode, message) or frame
            elif self._socket is None:
                await self._connect(self._router.roster.any_member())
            text = await self._exchange(frame)
        except UnavailableError:
            await self._hang_up()
            raise
        if text.startswith('{"type":"observation"'):
            self._follow(from_json(text)["data"])
        return text

    async def _resume(self, episode: _Episode, message: Any) -> str | None:
        """Gives another frame if the message has run already, so that it does not run twice."""
        wish = PlacementRequest(resume_key=episode.reset["resume_key"], only_resume=True)
        await self._connect(await self._router.place(self._prefix, wish, self._client))
        resuming = to_json({"type": "reset", "data": episode.reset}).decode()
        reply = from_json(await self._exchange(resuming))
        if reply["type"] == "error":
            raise UnknownSessionError(reply["data"]["message"])
        metadata = reply["data"]["metadata"]
        is_another = metadata["trajectory_id"] != episode.trajectory_id
        episode.session_id, self._is_in_episode = metadata["session_id"], True
        if is_another:
            await self._end_episode()
            raise UnknownSessionError(LOST)
        if metadata["step"] <= episode.steps:
            return None
        match message:
            case {"type": "step", "data": {"tool_name": _} as action}:
                numbered = {"step": metadata["step"], **action.get("metadata", {})}
                return to_json({**message, "data": {**action, "metadata": numbered}}).decode()
            case {"type": "mcp", "data": {"method": "tools/call"}}:
                raise UnknownSessionError("Its node was lost during an MCP call.")
        return None

    def _follow(self, reply: dict[str, Any]) -> None:
        episode, metadata = self._episode, reply["metadata"]
        if episode is not None and metadata["trajectory_id"]:
            episode.trajectory_id = metadata["trajectory_id"]
            episode.session_id = metadata["session_id"]
            episode.steps = max(episode.steps, metadata["step"] or 0)
            episode.is_running = metadata["status"] == "running"

    def _unscored(self, message: Any, error: UnknownSessionError) -> str:
        """A step gets the ending of an episode that is lost, and anything else a refusal."""
        match message:
            case {"type": "step", "data": {"tool_name": str(tool_name)}} if self._episode:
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

    async def _exchange(self, frame: Frame) -> str:
        assert self._member is not None
        assert self._socket is not None
        text = await self._router.hops.exchange(self._member, self._socket, frame)
        if text.startswith('{"type":"error"'):
            refusal = from_json(text)["data"]
            if refusal["code"] == "UNAVAILABLE":
                raise UnavailableError(refusal["message"])
        return text

    async def _connect(self, member: Member) -> None:
        if member is not self._member or self._socket is None:
            await self._hang_up()
            self._socket = await self._router.hops.connect(member, f"{self._prefix}/ws")
            self._member = member

    async def _end_episode(self) -> None:
        """As far as its member can be reached. Otherwise it waits out its lease."""
        episode = self._episode
        if episode is None or not episode.is_running:
            return
        if self._member is not None and self._is_in_episode:
            with contextlib.suppress(EnvserverError):
                closing = {"session_id": episode.session_id}
                await self._router.hops.ask(self._member, f"{self._prefix}/close", closing)
        self._episode = None
        await self._hang_up()  # its session has gone

    async def _hang_up(self) -> None:
        socket, self._socket, self._is_in_episode = self._socket, None, False
        if socket is not None:
            await socket.close()
