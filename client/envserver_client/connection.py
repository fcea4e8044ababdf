"""One session with a server: the single implementation behind every client.

Its coroutines run on the background loop.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import (
    ConnectionClosed,
    ConnectionClosedOK,
    InvalidStatus,
    WebSocketException,
)
from websockets.protocol import State

from envserver_client.errors import EpisodeLostError, RequestError, error_for
from envserver_client.results import Fields, ToolStep, step_of
from envserver_client.server import CONNECT_WITHIN_S, Server, decode, encode
from envserver_client.target import Target


class Connection:
    """Requests take turns in the order in which they were made."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._server: Server | None = None
        self._socket: ClientConnection | None = None
        self._session_id: str | None = None
        self._unread_replies = 0
        self._turn = asyncio.Lock()

    async def open(self) -> None:
        async with self._turn:
            await self._connected(anew_if_lost=True)

    async def reset(self, arguments: Mapping[str, object]) -> ToolStep[Any]:
        given = {name: value for name, value in arguments.items() if value is not None}
        async with self._turn:
            message = {"type": "reset", "data": given}
            try:
                step = step_of(await self._exchange(message))
            except EpisodeLostError as error:
                # OpenEnv's own server hangs up after a refusal, which may not have shown yet.
                if self._socket is None or not isinstance(error.__cause__, ConnectionClosedOK):
                    raise
                step = step_of(await self._exchange(message))
            self._session_id = step.metadata.get("session_id")
            return step

    async def step(self, action: object) -> ToolStep[Any]:
        async with self._turn:
            return step_of(await self._exchange({"type": "step", "data": action}))

    async def call(self, tool: str, arguments: Mapping[str, object] | str) -> ToolStep[Any]:
        return await self.step({"type": "call_tool", "tool_name": tool, "arguments": arguments})

    async def state(self) -> Fields:
        async with self._turn:
            return Fields(await self._exchange({"type": "state"}))

    async def finish(self) -> ToolStep[Any]:
        return step_of(await self._post_to_session("/finish", {}))

    async def annotate(self, **annotation: object) -> None:
        given = {name: value for name, value in annotation.items() if value is not None}
        await self._post_to_session("/annotate", given)

    async def tools(self) -> list[Fields]:
        return await (self._server or await self.target.server()).tools()

    async def splits(self) -> list[str]:
        return await (await self.target.server()).splits()

    async def tasks(self, split: str | None, level: int | None) -> list[Fields]:
        return await (await self.target.server()).tasks(split, level)

    async def close(self) -> None:
        """Does not wait its turn: it also ends a step that is running."""
        socket, self._socket, self._session_id = self._socket, None, None
        if socket is not None:
            with contextlib.suppress(ConnectionClosed):
                await socket.send('{"type": "close"}')
            await socket.close()

    async def _post_to_session(self, path: str, body: Mapping[str, object]) -> Any:
        async with self._turn:
            if self._server is None or self._session_id is None:
                raise RequestError(f"{path} needs an episode on an envserver. Reset first.")
            return await self._server.post(path, {**body, "session_id": self._session_id})

    async def _exchange(self, message: Mapping[str, object]) -> Any:
        text = encode(message)
        # After a loss only a reset may go on, or steps would land in an episode that nobody began.
        socket = await self._connected(anew_if_lost=message["type"] == "reset")
        try:
            self._unread_replies += 1
            # A server that is full says so and closes, perhaps before this is sent.
            with contextlib.suppress(ConnectionClosed):
                await socket.send(text)
            while self._unread_replies:  # a cancelled request leaves its reply behind
                frame = await socket.recv()
                self._unread_replies -= 1
        except ConnectionClosed as error:
            raise EpisodeLostError(
                f"The connection to the server was lost ({error}). Reset to start a new episode."
            ) from error
        reply = decode(frame)
        if reply["type"] == "error":
            raise error_for(reply.data.get("code"), reply.data.get("message", ""))
        return reply["data"]

    async def _connected(self, *, anew_if_lost: bool) -> ClientConnection:
        if self._socket is not None and (self._socket.state is State.OPEN or not anew_if_lost):
            return self._socket
        self._server = server = await self.target.server()
        try:
            self._socket = await connect(
                f"ws{server.url.removeprefix('http')}/ws",
                additional_headers=server.headers,
                proxy=None if server.is_local else True,
                open_timeout=CONNECT_WITHIN_S * 3,
                close_timeout=2,
                compression=None,
                max_size=None,
                # Pings keep proxies from hanging up. A late answer may be our own process's fault.
                ping_timeout=None,
            )
        except InvalidStatus as error:
            # Servers refuse a WebSocket at a wrong path as they refuse a token. HTTP tells which.
            await server.get("/metadata")
            response = error.response
            raise server.refused(response.status_code, "/ws", bytes(response.body)) from error
        except (OSError, WebSocketException) as error:
            raise server.unreachable(error) from error
        self._unread_replies = 0
        return self._socket
