"""Implements the `Replicator` through which an `EpisodeManager` uses the store."""

import asyncio
from collections.abc import Callable, Container
from dataclasses import dataclass

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.membership import Membership
from envserver.episodes.services import Services
from envserver.episodes.spec import task_of
from envserver.journal.records import Start
from envserver.replication.cleanup import StoreCleaner
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.snapshots import SharedSnapshots
from envserver.replication.writer import ReplicaWriter

# Checkpoints share the machine with steps, and thousands may be due at once.
CHECKPOINTS_AT_ONCE = 4


@dataclass(frozen=True)
class ReplicaStore:
    location: str

    async def open(self, member: Membership, services: Services) -> "StoreReplicator":
        registry = EpisodeRegistry(self.location, member, services)
        await registry.require_working_store()
        return StoreReplicator(registry, services)


class StoreReplicator:
    def __init__(self, registry: EpisodeRegistry, services: Services) -> None:
        self.registry = registry
        self._snapshots = SharedSnapshots(registry, services.snapshots)
        self._cleaner = StoreCleaner(registry, self._snapshots, services.limits)
        self._services = services
        self._checkpointing: set[Episode] = set()
        self._slots = asyncio.Semaphore(CHECKPOINTS_AT_ONCE)

    def register(self, episode: Episode) -> None:
        episode.replica = ReplicaWriter(
            self.registry, self.registry.register(episode.start), episode
        )

    def turn_for(self, trajectory_id: str) -> asyncio.Lock:
        return self.registry.turn_for(trajectory_id)

    async def take_over(
        self, loaded: LoadedEnvironment, trajectory_id: str, load: Callable[[], Episode]
    ) -> Episode:
        replica = await self.registry.fetch(trajectory_id)
        if replica is not None and not replica.header.has_ended:
            await self._build_images(loaded, self._services.journal.read(trajectory_id).start)
        episode = load()
        if replica is not None:
            episode.replica = ReplicaWriter(self.registry, replica, episode)
        return episode

    async def send_snapshot(self, snapshot_id: str) -> None:
        await self._snapshots.send(snapshot_id)

    async def fetch_snapshot(self, loaded: LoadedEnvironment, snapshot_id: str) -> None:
        if start := await self._snapshots.fetch(snapshot_id):
            await self._build_images(loaded, start)

    def checkpoint_if_due(self, episode: Episode) -> None:
        writer, every_s = episode.replica, self._services.limits.checkpoint_s
        is_due = isinstance(writer, ReplicaWriter) and writer.is_due(every_s)
        if is_due and episode not in self._checkpointing:
            self._checkpointing.add(episode)
            self._services.background.start(self._checkpoint(episode))

    async def clean_up(self, live: Container[str]) -> None:
        await self._cleaner.clean_up(live)

    async def _checkpoint(self, episode: Episode) -> None:
        try:
            async with self._slots:
                # Waiting out a long step would keep the slot from the others.
                if episode.replica and not episode.is_busy:
                    await episode.replica.checkpoint()
        finally:
            self._checkpointing.discard(episode)

    async def _build_images(self, loaded: LoadedEnvironment, start: Start) -> None:
        task = await loaded.catalog.off_loop(lambda: task_of(loaded, start))
        await self._services.sandbox_specs.make_what_it_lacks(loaded, task, start)
