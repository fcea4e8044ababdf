"""One gVisor sandbox, and saving its memory."""

import contextlib
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.backends.gvisor.bundle import link_files
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.handle import LaunchedHandle, Storage
from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.launched.measuring import DiskMeter
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images.image import Login
from envserver.sandbox.programs import (
    Word,
    run_program,
)
from envserver.sandbox.threads import in_thread

STOP_WITHIN_S = 30


@dataclass(frozen=True)
class Runner:
    bundle: Path
    checkpoint: Sequence[Word]
    """The command that saves its memory in the bundle."""
    line: socket.socket
    ran_out_of_threads: Callable[[], bool]


class GvisorHandle(LaunchedHandle):
    def __init__(
        self,
        runner: Runner,
        launcher: Launcher,
        login: Login,
        storage: Storage,
        memory_events: str | None,
        meter: DiskMeter,
    ) -> None:
        super().__init__(launcher, login, storage, memory_events, meter)
        self._runner = runner
        self._was_saved = False

    def memory_kills(self) -> int:
        return 0  # the host's kernel kills all of gVisor, or none of it

    def died_of_memory(self) -> bool:
        return super().memory_kills() > 0

    def died_from_inside(self) -> bool:
        """Commands can keep a checkpoint from being taken, or fork until gVisor itself cannot."""
        return self._was_saved or self._runner.ran_out_of_threads()

    async def save_layer(self, layer: Path, max_bytes: int) -> int:
        return await in_thread(self._save, layer, max_bytes)

    def _save(self, layer: Path, max_bytes: int) -> int:
        assert self._storage is not None
        bundle, line = self._runner.bundle, self._runner.line
        remove_tree(memory := bundle / "memory")
        memory.mkdir()
        (bundle / "saving").touch()
        self._was_saved = True
        try:
            run_program(self._runner.checkpoint, "Could not save the sandbox's memory")
            line.settimeout(STOP_WITHIN_S)
            line.recv(1)
            host_ids().give(memory, *memory.iterdir())
            size = sum(file.stat().st_size for file in memory.iterdir())
            size += copy_folder(self._storage.files, layer, max_bytes - size)
            link_files(memory, layer.with_suffix(".memory"))
        finally:
            with contextlib.suppress(OSError):  # its next user learns that it has gone
                line.send(b"\n")
        return size

    def _wait_and_delete(self) -> None:
        super()._wait_and_delete()
        self._runner.line.close()
        remove_tree(self._runner.bundle)
