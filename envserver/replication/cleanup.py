"""Deletes this node's ended episodes from the store, and ends those of nodes that have died."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Container

from envserver.episodes.errors import MovedError, StoreError, UnavailableError
from envserver.episodes.limits import Limits
from envserver.journal import JournalError
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.snapshots import SharedSnapshots

SHARDS = [f"{number:02x}" for number in range(256)]
REMOTE_PARENTS_KEPT_S = 24 * 3600
DELETED_AT_ONCE = 16

logger = logging.getLogger(__name__)


class StoreCleaner:
    def __init__(
        self, registry: EpisodeRegistry, snapshots: SharedSnapshots, limits: Limits
    ) -> None:
        self._registry = registry
        self._snapshots = snapshots
        self._limits = limits
        self._next_salvage = time.monotonic() + limits.lease_s

    async def clean_up(self, live: Container[str]) -> None:
        journal = self._registry.journal
        for trajectory_id in journal.unconfirmed.older_than(0):
            if (
                trajectory_id not in live
                and not (self._registry.directories / trajectory_id).exists()
            ):
                await _try_or_postpone(self._confirm_or_discard(trajectory_id))
        # Kept for the lease, so that a client whose last reply was lost can still get it.
        done = [t for t in journal.confirmed.older_than(self._limits.lease_s) if not journal.has(t)]
        for first in range(0, len(done), DELETED_AT_ONCE):
            batch = done[first : first + DELETED_AT_ONCE]
            await asyncio.gather(*(_try_or_postpone(self._delete(each)) for each in batch))
        journal.remote_parents.remove_unused(REMOTE_PARENTS_KEPT_S + self._limits.lease_s)
        if time.monotonic() > self._next_salvage:
            self._next_salvage = time.monotonic() + self._limits.lease_s
            for shard in self._own_shards():
                await _try_or_postpone(self._salvage(shard))

    async def _confirm_or_discard(self, trajectory_id: str) -> None:
        """For an episode that ended while no client had it, or the store was out of reach."""
        registry = self._registry
        async with registry.turn_for(trajectory_id):
            replica = await registry.read(trajectory_id)
            is_in_use = (registry.directories / trajectory_id).exists()
            if is_in_use or trajectory_id not in registry.journal.unconfirmed:
                return
            with contextlib.suppress(MovedError):
                if replica is not None and registry.has_all_of(replica):
                    await replica.publish(has_ended=True)
                    registry.confirm(trajectory_id)
                    return
            await registry.discard(trajectory_id)

    async def _delete(self, trajectory_id: str) -> None:
        if replica := await self._registry.read(trajectory_id):
            await replica.delete()
        self._registry.journal.confirmed.discard(trajectory_id)

    def _own_shards(self) -> list[str]:
        member = self._registry.member
        ids = sorted(member.live_folder_ids or ())
        return SHARDS[ids.index(member.folder_id) :: len(ids)] if member.folder_id in ids else []

    async def _salvage(self, shard: str) -> None:
        """Ends the episodes that no client resumed after their node died, for the lake."""
        store = self._registry.store
        if shard == SHARDS[0]:
            await self._snapshots.remove_expired()
        objects: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for path, info in (await store.list_folder_async(f"episodes/{shard}")).items():
            objects[path.split("/")[2]][path] = info.written
        for trajectory_id, paths in objects.items():
            if max(paths.values()) < time.time() - self._limits.lease_s:
                await _try_or_postpone(self._salvage_episode(trajectory_id, list(paths)))

    async def _salvage_episode(self, trajectory_id: str, paths: list[str]) -> None:
        registry = self._registry
        async with registry.turn_for(trajectory_id):
            replica = await registry.read(trajectory_id)
            # What is left of an episode that was being deleted, or a layer that came too late.
            if replica is None or not paths[0].endswith("/00000000.zip"):
                await registry.store.delete_each(paths)
                return
            is_orphan = registry.member.is_gone(replica.header.site, for_s=self._limits.lease_s)
            if is_orphan and trajectory_id not in registry.journal.confirmed:
                await registry.fetch(trajectory_id, to_end_it=True)
                if replica.header.has_ended:
                    registry.confirm(trajectory_id)


async def _try_or_postpone(work: Awaitable[None]) -> None:
    try:
        await work
    except (BlockingIOError, UnavailableError):
        pass
    except (StoreError, JournalError) as error:
        logger.warning("%s", error)
