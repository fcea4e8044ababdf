"""One WebSocket to a server, on which each message gets one reply."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, Self

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

from envserver_client.errors import ClientError, UnreachableError, error_for
from envserver_client.server import CONNECT_WITHIN_S, Server, decode
from envserver_protocol.addresses import GATEWAY_HEADER, MEMBER_HEADER

ASK_AFTER_S = 5


class LinkLostError(ClientError):
    """Nobody knows whether the last message arrived."""


class Link:
    def __init__(self, server: Server, socket: ClientConnection, member: str | None) -> None:
        self.server = server
        """In a fleet, the gateway, wherever the socket leads."""
        self.member = member
        headers: Mapping[str, str] = socket.response.headers if socket.response else {}
        self.can_resume = "envserver" in headers
        """Other OpenEnv servers know nothing of resume keys and numbered steps."""
        self.is_to_fleet = member is not None or GATEWAY_HEADER in headers
        self.is_direct = member is not None and headers.get(MEMBER_HEADER) == member
        self._socket = socket
        self._unread_replies = 0

    @classmethod
    async def to(cls, server: Server) -> Self:
        return cls(server, await _open(server, "", CONNECT_WITHIN_S * 3), None)

    @classmethod
    async def to_member(
        cls,
        gateway: Server,
        member: str,
        address: Server | None = None,
        within_s: float = CONNECT_WITHIN_S * 3,
    ) -> Self:
        """At its own address, or else through the gateway."""
        socket = await _open(address or gateway, f"?member={member}", within_s)
        link = cls(gateway, socket, member)
        if address is not None and not link.is_direct:
            await socket.close()
            raise UnreachableError(f"Another server answers at {address.url}.")
        return link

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
                frame = await self._receive()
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

    async def _receive(self) -> str | bytes:
        """A member that is cut off would keep us waiting for ever, so the gateway is asked."""
        while self.is_direct:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ASK_AFTER_S):
                    return await self._socket.recv()
            if await self._has_left():
                self._socket.transport.abort()
                break
        return await self._socket.recv()

    async def _has_left(self) -> bool:
        with contextlib.suppress(ClientError, TimeoutError):
            async with asyncio.timeout(ASK_AFTER_S):
                return not (await self.server.get(f"/place/{self.member}")).present
        return False


async def _open(server: Server, query: str, within_s: float) -> ClientConnection:
    try:
        return await connect(
            f"ws{server.url.removeprefix('http')}/ws{query}",
            additional_headers=server.headers,
            proxy=None if server.is_local else True,
            open_timeout=within_s,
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
