"""One WebSocket to a server, on which each message gets one reply."""

import contextlib
from typing import Any, Self

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

from envserver_client.errors import ClientError, error_for
from envserver_client.server import CONNECT_WITHIN_S, Server, decode


class LinkLostError(ClientError):
    """Nobody knows whether the last message arrived."""


class Link:
    def __init__(self, server: Server, socket: ClientConnection) -> None:
        self.server = server
        self.can_resume = socket.response is not None and "envserver" in socket.response.headers
        """Other OpenEnv servers know nothing of resume keys and numbered steps."""
        self._socket = socket
        self._unread_replies = 0

    @classmethod
    async def to(cls, server: Server) -> Self:
        try:
            socket = await connect(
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
        return cls(server, socket)

    @property
    def is_open(self) -> bool:
        return self._socket.state is State.OPEN

    async def exchange(self, message: str) -> Any:
        try:
            self._unread_replies += 1
            # A server that is full says so and closes, perhaps before this is sent.
            with contextlib.suppress(ConnectionClosed):
                await self._socket.send(message)
            while self._unread_replies:  # a cancelled request leaves its reply behind
                frame = await self._socket.recv()
                self._unread_replies -= 1
        except ConnectionClosed as error:
            if error.rcvd is not None and error.rcvd.code == 1009:
                raise error_for(
                    "VALIDATION_ERROR", "The message is too large (message_mb)."
                ) from error
            raise LinkLostError(f"The connection to the server was lost ({error}).") from error
        reply = decode(frame)
        if reply["type"] == "error":
            raise error_for(reply.data.get("code"), reply.data.get("message", ""))
        return reply["data"]

    async def close(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send('{"type": "close"}')
        await self._socket.close()
