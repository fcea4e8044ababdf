"""One launcher process, and the sandbox that it keeps."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Sequence
from pathlib import Path

from envserver.sandbox.backend import Box
from envserver.sandbox.backends.folders import remove_tree
from envserver.sandbox.backends.namespace.measuring import DiskMeter
from envserver.sandbox.images import host
from envserver.sandbox.programs import LAUNCHER


class NamespaceBox(Box):
    workdir = host.WORKDIR
    variables = host.VARIABLES

    def __init__(
        self,
        options: Sequence[str],
        storage: Path | None,
        memory_events: str | None,
        meter: DiskMeter,
        *,
        keep_files: bool,
    ) -> None:
        self._keep_files = keep_files
        self.needs_disk_polling = storage is not None
        self._storage = storage
        self._memory_events = memory_events
        self._meter = meter
        self.channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._pid = _launch(options, theirs)
            except OSError:
                self.channel.close()
                raise

    def memory_kills(self) -> int:
        if self._memory_events is not None:
            with contextlib.suppress(OSError), open(self._memory_events, "rb", buffering=0) as file:
                words = file.read(4096).split()
                return int(words[words.index(b"oom_kill") + 1])
        return 0

    async def disk_bytes(self) -> float:
        return await self._meter.measure(self._storage / "upper") if self._storage else 0

    async def remove(self) -> None:
        await asyncio.sleep(0)  # the event loop lets go of the socket first
        self.channel.close()
        await asyncio.to_thread(self._wait_and_delete)

    def _wait_and_delete(self) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        if self._storage is not None:
            remove_work_folder(self._storage)
            if not self._keep_files:
                remove_tree(self._storage)


def remove_work_folder(storage: Path) -> None:
    """A volatile overlay refuses to use it twice."""
    with contextlib.suppress(FileNotFoundError):
        # The overlay leaves this unreadable, which would force the slow way of deleting.
        (storage / "work" / "work").chmod(0o700)
    if (storage / "work").exists():
        remove_tree(storage / "work")


def _launch(options: Sequence[str], channel: socket.socket) -> int:
    channel.setblocking(True)  # whatever `socket.setdefaulttimeout` says
    # In its own session: Ctrl-C must reach the server alone, which then stops each box.
    return os.posix_spawn(
        LAUNCHER,
        ["envserver-launcher", *options],
        {},
        file_actions=[(os.POSIX_SPAWN_DUP2, channel.fileno(), fd) for fd in range(3)],
        setsid=True,
    )
