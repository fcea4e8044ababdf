"""Whether the host has got in an episode's way, so that a low score would not be the agent's."""

import asyncio

from envserver.episodes.background import Background
from envserver.episodes.host.disk import FULL_BYTES, PROBE_BYTES, HostDisk
from envserver.sandbox import Sandbox
from envserver.sandbox.limits import MIB
from envserver.sandbox.threads import in_thread

DISK_FULL = "The server's disk was full, or took no writes, while the episode ran."
FILLED_DISK = "The episode filled the server's disk with its own files."
STALLED = "The server's machine stalled while the episode ran against a time limit."
INTERRUPTED = "The server stopped during its last step, and the agent had no chance to react."
LOST_PROCESSES = "The server ended its background processes, and the agent had no chance to react."
# They prove nothing, since an agent can print them. They only call for a closer look.
SYMPTOMS = ("o space left", "uota exceeded", "nput/output error", "ENOSPC", "disk is full")


def allowance_of(disk_mb: int, free_bytes: int | None) -> int:
    """What an episode may count on writing. One that writes more has filled the disk itself.

    On a nearly full disk that is less than its limit, or it could end unscored at will.
    """
    limit = disk_mb * MIB
    return limit if free_bytes is None else min(limit, max(free_bytes // 2, PROBE_BYTES))


class Faults:
    def __init__(self, disk: HostDisk, allowance_bytes: int, background: Background) -> None:
        self.reason: str | None = None
        """The first fault of the host."""
        self.agent_filled_disk = False
        self.sandboxes: set[Sandbox] = set()
        """The agent's, and those in which a verifier may be running its code."""
        self.recorded_bytes = 0
        """Of its commands' output, which takes room in the journal."""
        self._disk = disk
        self._allowance_bytes = allowance_bytes
        self._background = background
        self._checking = asyncio.Lock()

    def note(self, reason: str | None) -> None:
        self.reason = self.reason or reason

    def watch_disk(self, may_write: bool) -> None:
        (self._disk.watchers.add if may_write else self._disk.watchers.discard)(self._on_full)

    async def check_disk(self, *outputs: str) -> bool:
        """After work that printed these. Says whether the disk may have failed it."""
        free = self._disk.free_bytes
        is_suspect = free < PROBE_BYTES  # a write may have failed unseen
        if not (is_suspect or any(words in text for text in outputs for words in SYMPTOMS)):
            if self._checking.locked():  # the watch is half way through a check
                async with self._checking:
                    pass
            return False
        is_full = free < FULL_BYTES
        async with self._checking:
            await self._find_who_is_to_blame(is_full)
        if is_full:
            self._disk.release_reserve()
        return True

    def _on_full(self) -> None:
        async def check() -> None:
            async with self._checking:
                await self._find_who_is_to_blame(is_full=True)

        if not (self.reason or self.agent_filled_disk or self._checking.locked()):
            self._background.start(check())

    async def _find_who_is_to_blame(self, is_full: bool) -> None:
        if self.reason or self.agent_filled_disk:
            return
        free_before = self._disk.free_bytes
        sizes = [await sandbox.disk_bytes() for sandbox in list(self.sandboxes)]
        used = self.recorded_bytes + sum(sizes)
        # The larger, since the agent may have deleted its files while they were measured.
        free = max(free_before, self._disk.free_bytes)
        if used >= self._allowance_bytes:
            self.agent_filled_disk = True
        elif used + free < self._allowance_bytes or not (
            is_full or await in_thread(self._disk.takes_writes)
        ):
            self.note(DISK_FULL)
