"""What keeps one client of a public server from crowding out the others."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pydantic_core import to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from envserver.episodes.episode import Episode
from envserver.episodes.errors import StorageError
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.recovery.snapshots import expiry_of
from envserver.episodes.sessions.admission import Admission
from envserver.sandbox.limits import KIB, MIB
from envserver.server.refusals import RefusalError
from envserver.server.storage import Account, Meter, SnapshotUsage
from envserver_protocol.replies import Reply
from envserver_protocol.requests import Annotation, CallTool, Reset

BURST_S = 5
CONNECTIONS_AN_EPISODE = 4
# Someone else could guess a shorter one, and take over the episode.
SHORTEST_KEY = 20
# These reach other people's episodes.
CLOSED_ROUTES = ("/supersede",)
CLOSED = "A public server does not offer this route."
FORGET_PAST = 10_000
# What the least file takes. It is added for each episode and each shared address.
FILE_BYTES = 4 * KIB
# An episode may store this many of the largest message, whatever its client has stored before.
MESSAGES_AN_EPISODE = 2
SHARE_OF_SNAPSHOTS = 0.1
MOST_SNAPSHOTS = 1000
# Limits that the Space's owner has set still hold.
PRIVATE_SPACE_LIMITS = {"client_episodes": 1024, "client_rate": 10_000, "client_mb": 2**30}


@dataclass
class _Client:
    snapshots: SnapshotUsage
    account: Account = field(default_factory=Account)
    busy_until: float = 0.0
    """When its requests so far would have ended, at the allowed rate."""
    connections: int = 0
    starting: int = 0
    episodes: set[str] = field(default_factory=set)


_calling: ContextVar[_Client] = ContextVar("client")


class Quotas(Admission):
    """By address. An IPv6 network counts as one, since its owner has endless addresses.

    No quota ends an episode or changes what a tool or a verifier sees, so none changes a reward.
    """

    def __init__(self, manager: EpisodeManager) -> None:
        self._manager = manager
        self._limits = manager.limits
        self._is_open_to_all = True
        self._episode_bytes = MESSAGES_AN_EPISODE * manager.limits.message_mb * MIB
        self._clients: dict[str, _Client] = {}
        self._meters: WeakKeyDictionary[Episode, Meter] = WeakKeyDictionary()

    def set_private(self, is_private: bool) -> None:
        """While the Hub keeps the Space private, the quotas are lifted."""
        limits, self._is_open_to_all = self._manager.limits, not is_private
        self._limits = limits.with_requested(PRIVATE_SPACE_LIMITS) if is_private else limits

    def check(self, reset: Reset) -> None:
        if reset.resume_key is not None and len(reset.resume_key) < SHORTEST_KEY:
            message = f"On a public server, a resume_key needs {SHORTEST_KEY} random characters."
            raise RefusalError("VALIDATION_ERROR", 400, message)
        if not self._has_room():
            raise StorageError(f"{self._over_quota} Running episodes go on.")

    @contextlib.contextmanager
    def opening(self, reset: Reset) -> Iterator[Callable[[Episode], None]]:
        client, most = _calling.get(), self._limits.client_episodes
        if self._open_episodes(client) + client.starting >= most:
            message = f"You have {most} open episodes, which is the limit (client_episodes)."
            raise RefusalError(
                "CAPACITY_REACHED", 429, message, active_sessions=most, max_sessions=most
            )

        def opened(episode: Episode) -> None:
            client.episodes.add(episode.start.trajectory_id)
            client.account.add(self._meter(episode).total)

        client.starting += 1
        client.account.add(FILE_BYTES)
        try:
            yield opened
        except BaseException:
            client.account.add(len(to_json(reset)))  # a start that failed is journalled too
            raise
        finally:
            client.starting -= 1

    def playing(self, episode: Episode) -> None:
        self._meter(episode)

    def check_own_route(self) -> None:
        if self._is_open_to_all:
            raise RefusalError("FORBIDDEN", 403, CLOSED)

    def sharing(self) -> None:
        account = _calling.get().account
        # An episode that began just within the quota may still be played through its address.
        if account.used(self._quota) > self._quota + self._episode_bytes:
            raise StorageError(self._over_quota)
        account.add(FILE_BYTES)

    async def step(self, episode: Episode, action: CallTool) -> Reply:
        meter = self._meter(episode)
        is_new = episode.end is None and (action.step is None or action.step > episode.steps)
        if (
            is_new
            and not self._has_room()
            and meter.total + len(to_json(action)) > self._episode_bytes
        ):
            raise self._too_large(f"{self._over_quota} Have this episode graded with /finish.")
        episode.keeps_outputs = meter.total < self._episode_bytes / 4 or not self._is_open_to_all
        try:
            return await episode.step(action)
        finally:
            if episode.end is None:
                meter.catch_up()

    def annotate(self, episode: Episode, annotation: Annotation) -> None:
        meter, size = self._meter(episode), len(to_json(annotation))
        if not self._has_room():
            raise self._too_large(self._over_quota)
        # The other half of its room is left for its steps.
        if self._is_open_to_all and meter.total + size > self._episode_bytes / 2:
            raise self._too_large(
                f"On a public server, an episode of over {self._episode_bytes // 2 // MIB} MiB "
                "(message_mb) takes no more annotations."
            )
        episode.annotate(annotation)
        # The file of one that has ended may have moved to the lake, and begun anew.
        meter.catch_up() if episode.end is None else meter.add(size + FILE_BYTES)

    async def snapshot(self, episode: Episode, lifetime_s: float) -> str:
        if not self._is_open_to_all:
            return await episode.snapshot(lifetime_s)
        usage, snapshots = _calling.get().snapshots, self._manager.services.snapshots
        async with usage.turn:
            await asyncio.to_thread(snapshots.remove_expired)
            if len(sizes := usage.sizes()) >= MOST_SNAPSHOTS:
                raise StorageError(f"You have {MOST_SNAPSHOTS} snapshots. Let older ones expire.")
            room = int(self._limits.snapshots_mb * MIB * SHARE_OF_SNAPSHOTS) - sum(sizes)
            snapshot = await episode.snapshot(lifetime_s, max(room, 0))
            layers = snapshots.layers_of(snapshot)
            usage.add(expiry_of(snapshot), layers[-1] if layers else None)
        return snapshot

    @property
    def _quota(self) -> int:
        return self._limits.client_mb * MIB

    @property
    def _over_quota(self) -> str:
        return f"You have stored the {self._limits.client_mb} MiB that a day allows (client_mb)."

    def _has_room(self) -> bool:
        return _calling.get().account.used(self._quota) < self._quota

    @staticmethod
    def _too_large(message: str) -> RefusalError:
        """Clients take this code to mean that nothing has changed."""
        return RefusalError("VALIDATION_ERROR", 413, message)

    def _meter(self, episode: Episode) -> Meter:
        """From now on the caller pays for it, also for an ending that comes between requests."""
        if episode not in self._meters:
            meter = Meter(self._manager.journal, episode.start.trajectory_id, Account())
            meter.catch_up()
            self._meters[episode], episode.when_ended = meter, meter.catch_up
        self._meters[episode].account = _calling.get().account
        return self._meters[episode]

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
            return RefusalError("FORBIDDEN", 403, CLOSED)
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
        client.episodes -= {each for each in client.episodes if not self._manager.is_open(each)}
        return len(client.episodes)

    def _client(self, scope: Scope) -> _Client:
        address = (scope.get("client") or ["unknown"])[0]
        with contextlib.suppress(ValueError):
            ipv6 = ipaddress.IPv6Address(address)
            address = str(ipv6.ipv4_mapped or ipaddress.IPv6Network((ipv6, 64), strict=False))
        if address not in self._clients and len(self._clients) % FORGET_PAST == FORGET_PAST - 1:
            self._clients = {key: c for key, c in self._clients.items() if self._is_active(c)}
        if address not in self._clients:
            self._clients[address] = _Client(SnapshotUsage(self._manager.services.layers))
        return self._clients[address]

    def _is_active(self, client: _Client) -> bool:
        busy = client.connections or client.busy_until > time.monotonic()
        stores = client.account.used(self._quota) or client.snapshots.sizes()
        return bool(busy or stores or self._open_episodes(client))
