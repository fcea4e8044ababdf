"""Notices files that a power cut left incomplete, by checksums taken when they were put to rest."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from envserver.episodes.errors import DamagedError
from envserver.sandbox import SandboxError, checksum
from envserver.sandbox.ids import as_owner
from envserver.sandbox.programs import run_program
from envserver.sandbox.threads import in_thread

MOST_REMEMBERED_LAYERS = 4096


class Manifest(BaseModel):
    """What an episode was like when it was parked. It is dropped when the episode wakes."""

    checksum: str | None
    """Of its files. None if nothing will need them after a restart."""
    layers: list[str]
    journal_bytes: int
    lost_processes: bool | None
    """None if its sandbox could not say."""
    host_fault: str | None


async def checksum_of(paths: Sequence[Path]) -> str:
    """Nothing may be changing them. Raises OSError or SandboxError."""
    try:
        return await in_thread(checksum.checksum_of, paths)
    except PermissionError:
        command = as_owner([sys.executable, "-IS", checksum.__file__, *paths])
        return await in_thread(run_program, command, "Could not read the sandbox's files")


async def require_checksum(paths: Sequence[Path], expected: str, subject: str) -> None:
    try:
        if await checksum_of(paths) != expected:
            raise DamagedError(subject)
    except (OSError, SandboxError) as error:
        raise DamagedError(subject) from error


async def layer_name(token: str, layer: Path) -> str:
    """It ends in the checksum, which therefore cannot be lost while the layer is found."""
    return f"{token}.{await checksum_of(list(layer.glob('files*')))}"


class LayerChecks:
    """A layer never changes, so it is read once, however many forks start from it."""

    def __init__(self) -> None:
        self._checks: dict[Path, asyncio.Task[None]] = {}

    async def require_whole(self, layers: Sequence[Path]) -> None:
        """Raises DamagedError."""
        for layer in layers:
            if not layer.exists():
                raise DamagedError("The snapshot's files")
            if layer not in self._checks:
                if len(self._checks) >= MOST_REMEMBERED_LAYERS:
                    del self._checks[next(iter(self._checks))]
                self._checks[layer] = asyncio.create_task(_check_layer(layer.parent))
            try:
                await asyncio.shield(self._checks[layer])
            except DamagedError:
                self._checks.pop(layer, None)
                raise


async def _check_layer(folder: Path) -> None:
    if expected := folder.name.partition(".")[2]:
        await require_checksum(list(folder.glob("files*")), expected, "The snapshot's files")
