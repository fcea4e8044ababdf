"""Keeps one live episode's copy in the store up to date."""

import asyncio
import contextlib
import logging
import time

from envserver.episodes.episode import Episode
from envserver.episodes.errors import MovedError, StoreError
from envserver.episodes.lifecycle import State
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.replica import Replica
from envserver.sandbox import SandboxError

logger = logging.getLogger(__name__)


class ReplicaWriter:
    def __init__(self, registry: EpisodeRegistry, replica: Replica, episode: Episode) -> None:
        self.replica = replica
        self._registry = registry
        self._episode = episode
        self._last_checkpoint = time.monotonic()
        self._checkpointing = asyncio.Lock()

    def add_key(self, digest: str) -> None:
        self.replica.add_key(digest)

    async def publish(self, *, has_ended: bool = False, **changes: object) -> None:
        """The caller must hold the episode's turn."""
        if self._episode.state is State.MOVED:
            raise MovedError
        if self.replica.header.has_ended:
            return
        changes = {"member": self._registry.member.id, "is_free": False, **changes}
        try:
            await self.replica.publish(has_ended=has_ended, **changes)
        except MovedError:
            self._episode.give_up()
            raise
        if has_ended:
            self._registry.confirm(self.replica.trajectory_id)

    def is_due(self, every_s: float) -> bool:
        has_waited = time.monotonic() > self._last_checkpoint + every_s
        has_new_steps = self._episode.steps > self.replica.header.saved_steps
        return has_new_steps and has_waited and not self._checkpointing.locked()

    async def checkpoint(self) -> bool:
        async with self._checkpointing:
            try:
                await self._save_files()
            except MovedError:
                return False
            except (SandboxError, StoreError, OSError) as error:
                logger.warning("No checkpoint of %s. %s", self.replica.trajectory_id, error)
                return False
            finally:
                self._last_checkpoint = time.monotonic()
        return True

    async def checkpoint_new_fork(self) -> None:
        if not self.replica.header.size:
            await self.checkpoint()

    async def hand_over(self) -> None:
        if await self.checkpoint():
            with contextlib.suppress(MovedError, StoreError):
                async with self._episode.paused() as runner:
                    if runner is not None:
                        await self.publish(is_free=True)

    async def _save_files(self) -> None:
        """Steps are held up only while the files are copied, and not while they are sent."""
        folder, before = self.replica.folder, self.replica.header
        transfer = self._registry.transfer
        async with transfer.scratch() as scratch:
            async with self._episode.paused() as runner:
                steps = self._episode.steps
                if runner is None or runner.replays or steps == before.saved_steps:
                    return
                layers = runner.disk.layers
                has_own_files = await runner.copy_files(scratch / "files")
            unsent = layers[len(before.base) :]
            base = [*before.base, *[await transfer.send(each, folder) for each in unsent]]
            top = await transfer.send(scratch / "files", folder) if has_own_files else None
        async with self._episode.paused() as runner:
            if runner is not None:
                await self.publish(base=base, top=top, saved_steps=steps)
        outdated = top if runner is None else before.top
        with contextlib.suppress(StoreError):  # it then goes with the episode
            await self._registry.store.delete_each([f"{folder}/{outdated}"] if outdated else [])
