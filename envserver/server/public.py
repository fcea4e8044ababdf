"""What keeps one client of a public server from crowding out the others."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from envserver.episodes.runtime import Runtime
from envserver.protocol.requests import Reset
from envserver.server.refusals import RefusalError

BURST_S = 5
CONNECTIONS_AN_EPISODE = 4
# Someone else could guess a shorter one, and take over the episode.
SHORTEST_KEY = 20
# These reach other people's episodes.
CLOSED_ROUTES = ("/supersede",)
FORGET_PAST = 10_000


@dataclass
class _Client:
    busy_until: float = 0.0
    """When its requests so far would have ended, at the allowed rate."""
    connections: int = 0
    starting: int = 0
    episodes: set[str] = field(default_factory=set)


_calling: ContextVar[_Client] = ContextVar("client")


class Quotas:
    """By address. An IPv6 network counts as one, since its owner has endless addresses."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._limits = runtime.limits
        self._clients: dict[str, _Client] = {}

    @contextlib.contextmanager
    def admit(self, reset: Reset) -> Iterator[Callable[[str], None]]:
        client, most = _calling.get(), self._limits.client_episodes
        if reset.resume_key is not None and len(reset.resume_key) < SHORTEST_KEY:
            message = f"On a public server, a resume_key needs {SHORTEST_KEY} random characters."
            raise RefusalError("VALIDATION_ERROR", 400, message)
        if self._open_episodes(client) + client.starting >= most:
            message = f"You have {most} open episodes, which is the limit (client_episodes)."
            raise RefusalError(
                "CAPACITY_REACHED", 429, message, active_sessions=most, max_sessions=most
            )
        client.starting += 1
        try:
            yield client.episodes.add
        finally:
            client.starting -= 1

    def around(self, app: ASGIApp) -> ASGIApp:
        async def within_quotas(scope: Scope, receive: Receive, send: Send) -> None:
            client = self._client(scope)
            _calling.set(client)
            if refusal := self._refusal(client, scope["path"]):
                await refusal.as_response()(scope, receive, send)
                return

            async def paced() -> Message:
                message = await receive()
                if message["type"] == "websocket.receive":
                    await asyncio.sleep(self._charge(client))
                return message

            client.connections += 1
            try:
                await app(scope, paced, send)
            finally:
                client.connections -= 1

        return within_quotas

    def _refusal(self, client: _Client, path: str) -> RefusalError | None:
        if path.endswith(CLOSED_ROUTES):
            return RefusalError("FORBIDDEN", 403, "A public server does not offer this route.")
        most_connections = self._limits.client_episodes * CONNECTIONS_AN_EPISODE
        if client.connections >= most_connections:
            message = f"You have {most_connections} connections open (client_episodes)."
            return RefusalError("CAPACITY_REACHED", 429, message)
        if client.busy_until > time.monotonic() + BURST_S:
            message = (
                f"Over {self._limits.client_rate:g} requests a second (client_rate). Slow down."
            )
            return RefusalError("CAPACITY_REACHED", 429, message)
        self._charge(client)
        return None

    def _charge(self, client: _Client) -> float:
        """Counts a request, and says how long it should wait."""
        now = time.monotonic()
        client.busy_until = max(client.busy_until, now) + 1 / self._limits.client_rate
        return max(client.busy_until - now - BURST_S, 0)

    def _open_episodes(self, client: _Client) -> int:
        client.episodes -= {each for each in client.episodes if not self._runtime.is_open(each)}
        return len(client.episodes)

    def _client(self, scope: Scope) -> _Client:
        address = (scope.get("client") or ["unknown"])[0]
        with contextlib.suppress(ValueError):
            ipv6 = ipaddress.IPv6Address(address)
            address = str(ipv6.ipv4_mapped or ipaddress.IPv6Network((ipv6, 64), strict=False))
        if address not in self._clients and len(self._clients) % FORGET_PAST == FORGET_PAST - 1:
            self._clients = {key: c for key, c in self._clients.items() if self._is_active(c)}
        return self._clients.setdefault(address, _Client())

    def _is_active(self, client: _Client) -> bool:
        busy = client.connections or client.busy_until > time.monotonic()
        return bool(busy or self._open_episodes(client))
