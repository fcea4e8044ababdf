"""The disk that the server and its sandboxes write to."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from envserver.sandbox.limits import KIB, MIB

FULL_BYTES = 64 * KIB
# An inode counts as a block, as it does toward `disk_mb`.
INODE_BYTES = 4 * KIB
RESERVE_BYTES = MIB
PROBE_BYTES = 4 * MIB
POLL_S = 0.05


class HostDisk:
    def __init__(self, folder: Path, others: Sequence[Path]) -> None:
        """`others` are where the backend keeps files outside the data folder."""
        self.watchers: set[Callable[[], None]] = set()
        """Called again and again while it is full."""
        self._folder = folder
        self._folders = list(map(str, [folder, *others]))
        self._reserve: IO[bytes] | None = None

    @property
    def free_bytes(self) -> int:
        return min(map(_free_bytes, self._folders))

    @property
    def is_full(self) -> bool:
        return self.free_bytes < FULL_BYTES

    def takes_writes(self) -> bool:
        """Only a write shows a quota or a failing disk. It blocks."""
        try:
            with self._write(PROBE_BYTES) as probe:
                os.fsync(probe.fileno())
        except OSError:
            return False
        return True

    def release_reserve(self) -> None:
        """Make room for the journal, so that filling the disk does not escape the record."""
        reserve, self._reserve = self._reserve, None
        if reserve is not None:
            reserve.close()

    def renew_reserve(self) -> None:
        if self._reserve is None and self.free_bytes > 4 * RESERVE_BYTES:
            with contextlib.suppress(OSError):
                self._reserve = self._write(RESERVE_BYTES)

    async def keep_watch(self) -> None:
        """It may be full only for a moment, in the middle of a command or between two steps."""
        while True:
            await asyncio.sleep(POLL_S)
            if self.watchers and self.is_full:
                for watcher in list(self.watchers):
                    watcher()

    def _write(self, size: int) -> IO[bytes]:
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=self._folder))
            file.write(os.urandom(size))  # zeros would take no room on a disk that compresses
            file.flush()
            on_failure.pop_all()
        return file


def _free_bytes(folder: str) -> int:
    try:
        status = os.statvfs(folder)
    except OSError:
        return 0
    if status.f_flag & os.ST_RDONLY:
        return 0
    # Some file systems count no inodes, and some no blocks either.
    blocks = status.f_bavail * status.f_frsize if status.f_blocks else 2**63
    return min(blocks, status.f_favail * INODE_BYTES) if status.f_files else blocks
