"""What one live episode does for its copy in the store."""

import contextlib
import time
from collections.abc import Callable

from envserver.episodes.custody.checkpoints import Checkpoints, Pause
from envserver.episodes.custody.keeper import Keeper
from envserver.episodes.custody.replica import Replica
from envserver.episodes.errors import MovedError, StoreError


class Guard:
    def __init__(self, keeper: Keeper, replica: Replica, on_moved: Callable[[], None]) -> None:
        self.replica = replica
        self._keeper = keeper
        self._on_moved = on_moved
        self._checkpoints = Checkpoints(replica, keeper.store, keeper.cargo)
        self._has_moved = False

    async def publish(self, *, has_ended: bool = False, **changes: object) -> None:
        """Before each reply. Raises MovedError or StoreError, and then there must be no reply."""
        if self._has_moved:
            raise MovedError
        if self.replica.header.has_ended:
            return
        changes = {"member": self._keeper.member.id, "is_free": False, **changes}
        try:
            await self.replica.publish(has_ended=has_ended, **changes)
        except MovedError:
            self._has_moved = True
            self._on_moved()
            raise
        if has_ended:
            self._keeper.confirm(self.replica.trajectory_id)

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
