"""What one live episode does for its copy in the store."""

import contextlib
import time
from collections.abc import Callable

from envserver.episodes.errors import MovedError, StoreError
from envserver.replication.checkpoints import Checkpoints, Pause
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.replica import Replica


class ReplicaWriter:
    def __init__(
        self, registry: EpisodeRegistry, replica: Replica, on_moved: Callable[[], None]
    ) -> None:
        self.replica = replica
        self._registry = registry
        self._on_moved = on_moved
        self._checkpoints = Checkpoints(replica, registry.store, registry.transfer)
        self._has_moved = False

    async def publish(self, *, has_ended: bool = False, **changes: object) -> None:
        """Before each reply. Raises MovedError or StoreError, and then there must be no reply."""
        if self._has_moved:
            raise MovedError
        if self.replica.header.has_ended:
            return
        changes = {"member": self._registry.member.id, "is_free": False, **changes}
        try:
            await self.replica.publish(has_ended=has_ended, **changes)
        except MovedError:
            self._has_moved = True
            self._on_moved()
            raise
        if has_ended:
            self._registry.confirm(self.replica.trajectory_id)

    def is_due(self, steps: int, every_s: float) -> bool:
        checkpoints = self._checkpoints
        has_waited = time.monotonic() > checkpoints.last_tried + every_s
        return steps > self.replica.header.saved_steps and has_waited and not checkpoints.is_busy

    async def checkpoint(self, pause: Pause) -> bool:
        """Says whether the store has the files."""
        with contextlib.suppress(MovedError):
            return await self._checkpoints.save(pause, self.publish)
        return False

    async def set_free(self, pause: Pause) -> None:
        """After a last checkpoint. Any member may then take it, though this site lives."""
        with contextlib.suppress(MovedError, StoreError):
            async with pause() as paused:
                if paused is not None:
                    await self.publish(is_free=True)
