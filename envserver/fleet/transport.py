"""Requests to members. Each carries the token, and ends if its member leaves.

It uses aiohttp, since httpx takes five to ten times the CPU for a request.
"""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json
from yarl import URL

from envserver.fleet.roster import Member, MemberLostError
from envserver.server.refusals import RefusalError

CONNECT_WITHIN_S = 3
# Under the 600 s for which a server keeps one, or a request could be sent just as it closes.
KEEP_CONNECTIONS_S = 300

Socket = aiohttp.ClientWebSocketResponse[Any]


class NotReachedError(MemberLostError):
    """The request was not sent."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def value(self) -> Any:
        """Raises the refusal that it is."""
        if self.status == 200:
            return from_json(self.body)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            refusal = from_json(self.body)
            raise RefusalError(refusal["code"], self.status, refusal["message"])
        raise RefusalError("SERVER_ERROR", 502, f"A server answered with HTTP {self.status}.")


class Transport:
    """Its coroutines raise MemberLostError."""

    def __init__(self, token: str | None) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_CONNECTIONS_S),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_WITHIN_S),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def request(
        self,
        member: Member,
        method: str,
        target: str,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """`target` is a path and a query, as they were sent."""
        async with self._reaching(member):
            return await self.request_at(member.status.url + target, method, body, headers)

    async def request_at(
        self, url: str, method: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Raises aiohttp's errors."""
        address = URL(url, encoded=True)
        async with self._session.request(
            method, address, data=body, headers=headers, allow_redirects=False
        ) as response:
            return Answer(response.status, response.headers, await response.read())

    async def ask(self, member: Member, path: str, body: object) -> Any:
        return (await self.request(member, "POST", path, to_json(body))).value()

    async def connect(self, member: Member, target: str) -> Socket:
        async with self._reaching(member):
            address = URL(member.status.url + target, encoded=True)
            closing = aiohttp.ClientWSTimeout(ws_close=1)
            return await self._session.ws_connect(address, max_msg_size=0, timeout=closing)

    async def exchange(self, member: Member, socket: Socket, frame: str | bytes) -> str:
        async with self._reaching(member):
            await (socket.send_str(frame) if isinstance(frame, str) else socket.send_bytes(frame))
            reply = await socket.receive()
        if reply.type is not aiohttp.WSMsgType.TEXT:
            raise MemberLostError
        return str(reply.data)

    @contextlib.asynccontextmanager
    async def _reaching(self, member: Member) -> AsyncIterator[None]:
        if member.has_left:
            raise NotReachedError
        async with member.while_present():
            try:
                yield
            except (aiohttp.ClientError, OSError) as error:
                member.free = 0  # until it reports again
                unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
                raise (NotReachedError if isinstance(error, unsent) else MemberLostError) from error
