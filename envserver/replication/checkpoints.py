"""Saves an episode's files to the store, holding up its steps only while they are copied."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from envserver.episodes.errors import StoreError
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.replication.layer_transfer import LayerTransfer
from envserver.replication.replica import Replica
from envserver.replication.store import SharedStore
from envserver.sandbox import SandboxError

Pause = Callable[[], AbstractAsyncContextManager[tuple[EpisodeRunner, int] | None]]
"""Keeps steps from running. Gives the runner and the steps so far, or None after the end."""

logger = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, replica: Replica, store: SharedStore, transfer: LayerTransfer) -> None:
        self.last_tried = time.monotonic()
        self._replica = replica
        self._store = store
        self._transfer = transfer
        self._one_at_a_time = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        return self._one_at_a_time.locked()

    async def save(self, pause: Pause, publish: Callable[..., Awaitable[None]]) -> bool:
        """Says whether the store now has the files. `publish` is called in a pause."""
        async with self._one_at_a_time:
            try:
                await self._save(pause, publish)
            except (SandboxError, StoreError, OSError) as error:
                logger.warning("No checkpoint of %s. %s", self._replica.trajectory_id, error)
                return False
            finally:
                self.last_tried = time.monotonic()
        return True

    async def _save(self, pause: Pause, publish: Callable[..., Awaitable[None]]) -> None:
        folder, before = self._replica.folder, self._replica.header
        async with self._transfer.scratch() as scratch:
            async with pause() as paused:
                if paused is None or paused[0].replays or paused[1] == before.saved_steps:
                    return
                runner, steps = paused
                layers = runner.disk.layers
                has_own_files = await runner.copy_files(scratch / "files")
            unsent = layers[len(before.base) :]
            base = [*before.base, *[await self._transfer.send(each, folder) for each in unsent]]
            top = await self._transfer.send(scratch / "files", folder) if has_own_files else None
        async with pause() as paused:
            if paused is not None:
                await publish(base=base, top=top, saved_steps=steps)
        outdated = top if paused is None else before.top
        with contextlib.suppress(StoreError):  # it then goes with the episode
            await self._store.delete([f"{folder}/{outdated}"] if outdated else [])
