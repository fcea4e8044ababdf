"""All that a manager asks of the store."""

import asyncio
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.choosing import task_of
from envserver.episodes.episode import Episode
from envserver.episodes.membership import Membership
from envserver.episodes.services import Services
from envserver.journal.records import Start
from envserver.replication.cleanup import StoreCleaner
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.replica import Replica
from envserver.replication.snapshots import SharedSnapshots

# They share the machine with steps, and thousands may be due at once.
CHECKPOINTS_AT_ONCE = 4


class StoreReplicator:
    """Its coroutines raise StoreError."""

    def __init__(
        self, place: str, member: Membership, directories: Path, services: Services
    ) -> None:
        self.registry = EpisodeRegistry(place, member, directories, services)
        self.snapshots = SharedSnapshots(self.registry, services.snapshots)
        self.cleaner = StoreCleaner(self.registry, self.snapshots, services.limits)
        self._services = services
        self._checkpointing: set[Episode] = set()
        self._slots = asyncio.Semaphore(CHECKPOINTS_AT_ONCE)

    async def bring(self, loaded: LoadedEnvironment, trajectory_id: str) -> Replica | None:
        """Also raises what `EpisodeRegistry.bring` does, and ResumeError."""
        replica = await self.registry.bring(trajectory_id)
        if replica is not None and not replica.header.has_ended:
            await self._ready_for(loaded, self._services.journal.read(trajectory_id).start)
        return replica

    async def bring_snapshot(self, loaded: LoadedEnvironment, snapshot_id: str) -> None:
        if start := await self.snapshots.bring(snapshot_id):
            await self._ready_for(loaded, start)

    def checkpoint_if_due(self, episode: Episode) -> None:
        writer, every_s = episode.writer, self._services.limits.checkpoint_s
        if writer and writer.is_due(episode.steps, every_s) and episode not in self._checkpointing:
            self._checkpointing.add(episode)
            self._services.background.start(self._checkpoint(episode))

    async def _checkpoint(self, episode: Episode) -> None:
        try:
            async with self._slots:
                # Waiting out a long step would keep the place from the others.
                if not episode.is_busy:
                    await episode.checkpoint()
        finally:
            self._checkpointing.discard(episode)

    async def _ready_for(self, loaded: LoadedEnvironment, start: Start) -> None:
        await self._services.sandbox_specs.make_what_it_lacks(loaded, task_of(loaded, start), start)
