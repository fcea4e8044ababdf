"""One session with a server: the single implementation behind every client.

It gives each episode a resume key and each step a number. So when the connection or the server is
lost, it can resume and send the same message again, and nothing runs twice. Its coroutines run on
the background loop.
"""

import asyncio
import atexit
import contextlib
import os
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from envserver_client.background import begin
from envserver_client.errors import (
    CapacityError,
    ClientError,
    EpisodeLostError,
    RequestError,
    UnavailableError,
    UnreachableError,
)
from envserver_client.link import Link, LinkLostError
from envserver_client.placing import placed
from envserver_client.results import Fields, ToolStep, step_of
from envserver_client.server import decode, encode
from envserver_client.target import Target
from envserver_protocol.resuming import ResumableEpisode, number_step

RECONNECT_WITHIN_S = 30
FIRST_PAUSE_S = 0.01
LONGEST_PAUSE_S = 2
HELD_FOR_S = 1
CLOSE_WITHIN_S = 5

T = TypeVar("T")

_open_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class _Episode(ResumableEpisode):
    def __init__(self, arguments: Mapping[str, object]) -> None:
        super().__init__(arguments)
        self.link: Link | None = None
        """The one on which it was last reset or resumed."""
        self.tools: list[str] | None = None
        self.variety: int | None = None
        self.is_conversation: bool | None = None
        """None if the server does not say, and so takes no messages."""
        self.is_shared = False
        self.may_be_behind = False
        """Whether a step was cancelled, which the server may or may not have run."""


class Connection:
    """Requests take turns in the order in which they were made."""

    def __init__(self, target: Target, *, was_reached: bool = False) -> None:
        self.target = target
        self._was_reached = was_reached
        self._link: Link | None = None
        self._episode: _Episode | None = None
        self._turn = asyncio.Lock()
        self._closings = 0

    async def open(self) -> None:
        async with self._turn:
            await self._connected()

    async def reset(self, arguments: Mapping[str, object]) -> ToolStep[Any]:
        episode = _Episode({name: value for name, value in arguments.items() if value is not None})
        async with self._turn:
            previous = self._episode
            # A server that was never reached is taken for a wrong address, and not waited for.
            if previous is None and not self._was_reached:
                await self._connected()

            async def attempt() -> ToolStep[Any]:
                if previous and previous.key != episode.key:
                    await _end_if_cut_off(previous)
                return await self._enter(episode)

            start = await self._with_retries(attempt)
            self._episode, episode.tools = episode, start.metadata.get("tools")
            episode.variety = start.metadata.get("variety")
            episode.is_conversation = start.metadata.get("conversation")
            return start

    async def step(self, action: object) -> ToolStep[Any]:
        fields = decode(encode(action))
        async with self._turn:
            episode, is_numbered = self._episode, False
            if episode is not None and (episode.may_be_behind or episode.is_shared):
                await self._with_retries(lambda: self._enter(episode))
            if episode is not None and episode.is_running and self._link and self._link.can_resume:
                is_numbered = number_step(fields, episode.steps + 1)
            message = encode({"type": "step", "data": fields})
            try:
                reply = await self._in_episode(lambda link: link.exchange(message))
            except asyncio.CancelledError:
                if episode is not None and is_numbered:
                    episode.may_be_behind = True
                raise
            if episode is not None:
                episode.on_step(reply)
            return step_of(reply)

    async def call(self, tool: str, arguments: Mapping[str, object] | str) -> ToolStep[Any]:
        return await self.step({"type": "call_tool", "tool_name": tool, "arguments": arguments})

    async def say(self, text: str, step: int | None = None) -> ToolStep[Any]:
        action: dict[str, object] = {"type": "message", "content": text}
        if self._episode is not None and self._episode.is_conversation is None:
            action = {"tool_name": "submit", "arguments": {"answer": text}}
        return await self.step(action if step is None else {**action, "metadata": {"step": step}})

    @property
    def is_conversation(self) -> bool:
        return bool(self._episode and self._episode.is_conversation)

    async def state(self) -> Fields:
        async with self._turn:
            return Fields(await self._in_episode(lambda link: link.exchange('{"type": "state"}')))

    async def finish(self) -> ToolStep[Any]:
        return step_of(await self._post_to_session("/finish", {}, ends=True))

    async def snapshot(self) -> str:
        return str((await self._post_to_session("/snapshot", {}))["snapshot"])

    async def share(self) -> str:
        path = (await self._post_to_session("/share", {}))["path"]
        if self._episode is not None:
            self._episode.is_shared = True
        return f"{(await self.target.server()).url}{path}"

    async def annotate(self, **annotation: object) -> None:
        given = {name: value for name, value in annotation.items() if value is not None}
        await self._post_to_session("/annotate", given)

    async def tools(self) -> list[Fields]:
        """After a reset, those of its task."""
        server = self._link.server if self._link else await self.target.server()
        tools = await server.tools(self._episode.variety if self._episode else None)
        offered = self._episode.tools if self._episode else None
        return [tool for tool in tools if offered is None or tool["name"] in offered]

    async def splits(self) -> list[str]:
        return await (await self.target.server()).splits()

    async def grading_version(self) -> str | None:
        server = await self.target.server()
        try:
            return str((await server.get("/grading"))["version"])
        except (UnreachableError, RequestError):  # not every server has the route
            return None

    async def tasks(
        self,
        split: str | None,
        level: int | None,
        count: int | None = None,
        *,
        former_wording: bool = False,
    ) -> list[Fields]:
        return await (await self.target.server()).tasks(
            split, level, count, former_wording=former_wording
        )

    async def tasks_with_ids(self, ids: Sequence[str], split: str | None) -> dict[str, Fields]:
        """Those that the server has, in their former wording."""
        server = await self.target.server()
        if (await server.num_tasks(split)).get("on_demand"):
            return {each: task for each in ids if (task := await server.task(each, split, True))}
        splits = [split] if split else await server.splits()
        return {
            task["task_id"]: task
            for each in splits
            for task in await server.tasks(each, former_wording=True)
        }

    async def close(self, *, abandon: bool = False) -> None:
        """Does not wait its turn: it also ends a step that is running.

        An episode whose key the user chose is only detached, unless `abandon` is given.
        """
        self._closings += 1
        link, episode, self._link, self._episode = self._link, self._episode, None, None
        if link is None:
            return
        if episode is not None and (abandon or not episode.key_is_the_users):
            await _end(episode)
        await link.close()

    async def _post_to_session(
        self, path: str, body: Mapping[str, object], *, ends: bool = False
    ) -> Any:
        async with self._turn:
            episode = self._episode
            if episode is None or episode.session_id is None:
                raise RequestError(f"{path} needs an episode on an envserver. Reset first.")

            async def post(link: Link) -> Any:
                try:
                    return await link.server.post(path, {**body, "session_id": episode.session_id})
                except EpisodeLostError:
                    # A session ends with its socket, which may be lost without our knowing yet.
                    await link.exchange('{"type": "state"}')
                    raise

            answer = await self._in_episode(post)
            if ends:
                episode.on_end()
            return answer

    async def _in_episode(self, request: Callable[[Link], Awaitable[Any]]) -> Any:
        episode = self._episode
        if episode is None:
            await self._connected()

        async def attempt() -> Any:
            link = await self._connected()
            if episode is not None and episode.link is not link:
                # Or the step would land in an episode that nobody began.
                if not link.can_resume:
                    raise EpisodeLostError("The connection was lost. Reset to start a new episode.")
                try:
                    await self._enter(episode)
                except RequestError as error:
                    raise EpisodeLostError(f"{error} Reset to start a new episode.") from error
                link = episode.link or link
            while True:
                try:
                    return await request(link)
                except CapacityError:
                    await asyncio.sleep(1)  # a parked episode found no free slot to wake in

        return await self._with_retries(attempt)

    async def _enter(self, episode: _Episode) -> ToolStep[Any]:
        """Start it, or resume it if the server knows its key."""
        link = await self._connected()
        if link.is_to_fleet and link is not episode.link:
            link = await self._route(episode, link)
        arguments = episode.prepare_reset()
        if not link.can_resume and not episode.key_is_the_users:
            del arguments["resume_key"]
        reply = await link.exchange(encode({"type": "reset", "data": arguments}))
        start = step_of(reply)
        if not episode.on_reset(reply):
            await link.server.post("/close", {"session_id": start.metadata.get("session_id")})
            raise EpisodeLostError("The server no longer has the episode. Reset to start another.")
        episode.link, episode.may_be_behind = link, False
        return start

    async def _route(self, episode: _Episode, link: Link) -> Link:
        """In a fleet: a link to the member that has the episode, or should have it."""
        previous = self._episode
        if previous is not None and previous.is_running and previous.link is link:
            if episode.can_follow(previous):
                return link
            await _end(previous)
            previous.on_end()
            await link.close()  # its session has gone
        self._link = await placed(link, episode.placement_request())
        return self._link

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Every step passes through here, so it is a plain loop."""
        closings, pause_s, deadline = self._closings, FIRST_PAUSE_S, None
        while True:
            began = time.monotonic()
            try:
                return await attempt()
            except (LinkLostError, UnreachableError, UnavailableError) as error:
                if isinstance(error, LinkLostError) and time.monotonic() > began + HELD_FOR_S:
                    pause_s, deadline = FIRST_PAUSE_S, None  # it was back, so this is a new loss
                deadline = deadline or time.monotonic() + _reconnect_within_s()
                if closings != self._closings or time.monotonic() > deadline:
                    raise EpisodeLostError(f"{error} Reset to start a new episode.") from error
            if self._link is not None:
                await self._link.close()
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, LONGEST_PAUSE_S)

    async def _connected(self) -> Link:
        if self._link is None or not self._link.is_open:
            self._link = await Link.to(await self.target.server())
            _open_connections.add(self)
            # Registered last, so that it runs before the private server is left.
            atexit.unregister(_close_all)
            atexit.register(_close_all)
        return self._link


async def _end(episode: _Episode) -> None:
    """As far as the server can be reached. Otherwise the episode waits out its lease."""
    link = episode.link
    if link is None or not link.can_resume or not episode.is_running:
        return
    with contextlib.suppress(ClientError, TimeoutError):
        async with asyncio.timeout(CLOSE_WITHIN_S), contextlib.AsyncExitStack() as stack:
            session_id = episode.session_id
            if not link.is_open:  # its session ended with it
                if link.is_to_fleet:  # refused if it is lost, where a reset would begin another
                    await link.server.post("/place", episode.placement_request())
                link = await Link.to(link.server)
                stack.push_async_callback(link.close)
                reset = encode({"type": "reset", "data": episode.prepare_reset()})
                session_id = (await link.exchange(reset)).metadata.session_id
            await link.server.post("/close", {"session_id": session_id})
            episode.on_end()


async def _end_if_cut_off(episode: _Episode) -> None:
    """A reset ends its session's episode, but a new connection is a new session."""
    if episode.link is not None and not episode.link.is_open and not episode.key_is_the_users:
        await _end(episode)


def close_when_dropped(owner: object, connection: Connection) -> None:
    weakref.finalize(owner, lambda: begin(connection.close())).atexit = False


def _reconnect_within_s() -> float:
    return float(os.environ.get("ENVSERVER_RECONNECT_S", RECONNECT_WITHIN_S))


def _close_all() -> None:
    """Nobody will know their keys, so the episodes would only wait out their leases."""

    async def close_all() -> None:
        await asyncio.gather(*(connection.close() for connection in list(_open_connections)))

    with contextlib.suppress(Exception):
        begin(close_all()).result(CLOSE_WITHIN_S + 3)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_connections.clear)
