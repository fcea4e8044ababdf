"""A sandbox that is a whole machine."""

import asyncio
import contextlib
import shutil
from pathlib import Path
from typing import Any

from envserver.sandbox.backends.launched.handle import LaunchedHandle, Storage
from envserver.sandbox.backends.qemu.machine import DISK, MEMORY, Machine
from envserver.sandbox.backends.qemu.templates import Template, boot_s
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.threads import in_thread

IDENTITY = "identity"


class MachineHandle(LaunchedHandle):
    def __init__(
        self, machine: Machine, template: Template, storage: Storage, limits: SandboxLimits
    ) -> None:
        super().__init__(machine.launcher, template.login, storage)
        self._machine = machine
        self._template = template
        self._limits = limits
        self._pending: asyncio.Future[Any] | None = None

    async def boot(self) -> None:
        self._pending = in_thread(self._start_guest)
        await asyncio.shield(self._pending)

    def died_from_inside(self) -> bool:
        return self._machine.has_stopped_itself()

    async def save_layer(self, layer: Path, max_bytes: int) -> int:
        self._pending = saving = in_thread(self._save, layer, max_bytes)
        return await saving

    async def remove(self) -> None:
        self._machine.disconnect()
        if self._pending is not None:
            with contextlib.suppress(SandboxError, OSError):
                await self._pending
        await super().remove()
        self._machine.close()

    def _start_guest(self) -> None:
        self._machine.wait_until_up(boot_s(self._template.hardware))
        if not self.restored_memory:
            login, limits = self.login, self._limits
            sizes = f"{limits.memory_mb * MIB} {limits.processes} {limits.shm_mb * MIB}"
            self._machine.send_command(f"start {login.user} {login.group} {sizes} {login.workdir}")

    def _save(self, layer: Path, max_bytes: int) -> int:
        assert self._storage is not None
        layer.mkdir()
        (layer / IDENTITY).write_text(self._template.identity)
        try:
            self._machine.save_and_halt(layer / MEMORY)
            size = (layer / MEMORY).stat().st_size
            return size + copy_disk(self._storage.folder, layer, max_bytes - size)
        finally:
            self._machine.resume()


def copy_disk(source: Path, folder: Path, max_bytes: float) -> int:
    size = (source / DISK).stat().st_size
    if size > max_bytes:
        raise SandboxError("Could not copy the sandbox's files (Disk quota exceeded).")
    folder.mkdir(exist_ok=True)
    unfinished = shutil.copyfile(source / DISK, folder / "disk.unfinished")
    unfinished.rename(folder / DISK)
    return size
