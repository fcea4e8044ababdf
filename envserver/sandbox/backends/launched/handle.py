"""A sandbox that a launcher keeps."""

import asyncio
import contextlib
import os
from pathlib import Path

from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.image import Login
from envserver.sandbox.threads import in_thread


class Storage:
    """The folder that a sandbox writes to."""

    def __init__(self, folder: Path, *, kept: bool) -> None:
        self.folder = folder
        self.kept = kept
        self.copied_bytes = 0.0
        """Of its files, what came from the image, and so does not count."""

    @property
    def files(self) -> Path:
        """The part that counts toward the disk limit."""
        return self.folder / "upper"

    def release(self) -> None:
        """Once no process uses it. It blocks."""
        self.remove_work_folder()
        if not self.kept:
            remove_tree(self.folder)

    def remove_work_folder(self) -> None:
        """A volatile overlay refuses to use it twice."""
        with contextlib.suppress(OSError):
            # The overlay leaves this unreadable, which would force the slow way of deleting.
            (self.folder / "work" / "work").chmod(0o700)
        remove_tree(self.folder / "work")


class LaunchedHandle(SandboxHandle):
    def __init__(
        self,
        launcher: Launcher,
        login: Login,
        storage: Storage | None,
        memory_events: str | None = None,
        meter: DiskMeter | None = None,
    ) -> None:
        self.channel = launcher.channel
        self.login = login
        self.needs_disk_polling = storage is not None and meter is not None
        self._launcher = launcher
        self._storage = storage
        self._memory_events = memory_events
        self._meter = meter

    def memory_kills(self) -> int:
        if self._memory_events is None:
            return 0
        try:
            events = os.open(self._memory_events, os.O_RDONLY)
        except OSError:
            return 0
        try:
            words = os.read(events, 4096).split()
        except OSError:
            return 0
        finally:
            os.close(events)
        return int(words[words.index(b"oom_kill") + 1])

    async def disk_bytes(self) -> float:
        if self._storage is None or self._meter is None:
            return 0
        return max(await self._meter.measure(self._storage.files) - self._storage.copied_bytes, 0)

    def move_disk(self, folder: Path) -> None:
        assert self._storage is not None
        self._storage.folder = self._storage.folder.rename(folder)

    async def remove(self) -> None:
        await asyncio.sleep(0)  # the event loop lets go of the socket first
        self.channel.close()
        await in_thread(self._wait_and_delete)

    def _wait_and_delete(self) -> None:
        self._launcher.wait()
        if self._storage is not None:
            self._storage.release()
