"""All that a runtime asks of the store."""

import asyncio
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.choosing import task_of
from envserver.episodes.custody.keeper import Keeper
from envserver.episodes.custody.replica import Replica
from envserver.episodes.custody.shared_snapshots import SharedSnapshots
from envserver.episodes.custody.tidying import Tidier
from envserver.episodes.episode import Episode
from envserver.episodes.membership import Membership
from envserver.episodes.resources import Resources
from envserver.journal.records import Start

# They share the machine with steps, and thousands may be due at once.
CHECKPOINTS_AT_ONCE = 4


class Custody:
    """Its coroutines raise StoreError."""

    def __init__(self, place: str, member: Membership, homes: Path, resources: Resources) -> None:
        self.keeper = Keeper(place, member, homes, resources)
        self.snapshots = SharedSnapshots(self.keeper, resources.snapshots)
        self.tidier = Tidier(self.keeper, self.snapshots, resources.limits)
        self._resources = resources
        self._checkpointing: set[Episode] = set()
        self._places = asyncio.Semaphore(CHECKPOINTS_AT_ONCE)

    async def bring(self, loaded: LoadedEnvironment, trajectory_id: str) -> Replica | None:
        """Also raises what `Keeper.bring` does, and ResumeError."""
        replica = await self.keeper.bring(trajectory_id)
        if replica is not None and not replica.header.has_ended:
            await self._ready_for(loaded, self._resources.journal.read(trajectory_id).start)
        return replica

    async def bring_snapshot(self, loaded: LoadedEnvironment, snapshot_id: str) -> None:
        if start := await self.snapshots.bring(snapshot_id):
            await self._ready_for(loaded, start)

    def checkpoint_if_due(self, episode: Episode) -> None:
        guard, every_s = episode.guard, self._resources.limits.checkpoint_s
        if guard and guard.is_due(episode.steps, every_s) and episode not in self._checkpointing:
            self._checkpointing.add(episode)
            self._resources.background.start(self._checkpoint(episode))

    async def _checkpoint(self, episode: Episode) -> None:
        try:
            async with self._places:
                # Waiting out a long step would keep the place from the others.
                if not episode.is_busy:
                    await episode.checkpoint()
        finally:
            self._checkpointing.discard(episode)

    async def _ready_for(self, loaded: LoadedEnvironment, start: Start) -> None:
        await self._resources.systems.make_what_it_lacks(loaded, task_of(loaded, start), start)
