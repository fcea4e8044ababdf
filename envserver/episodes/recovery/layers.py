"""Read-only layers of files, which snapshots and episodes share.

A folder uses a layer by holding a hard link to the layer's `pin` file. So the file system counts
the users, across servers and through crashes, and a layer with none is garbage.
"""

import contextlib
import os
import secrets
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from envserver.episodes.recovery.manifests import layer_name
from envserver.sandbox import Disk
from envserver.sandbox.folders import remove_tree


class Layers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def disk_of(self, user: Path) -> Disk:
        layers = [self._folder / pin.name.partition("-")[2] / "files" for pin in _pins(user)]
        return Disk(user / "disk", layers)

    def share(self, user: Path, new_user: Path) -> None:
        for pin in _pins(user):
            os.link(pin, new_user / pin.name)

    def drop(self, user: Path) -> None:
        for pin in _pins(user):
            pin.unlink()

    async def add(self, user: Path, write: Callable[[Path], Awaitable[int]]) -> None:
        """Put a new one over the layers of `user`. `write` makes it, and gives its size."""
        name = secrets.token_hex(8)
        pin = user / f"pin{len(_pins(user)):03}-{name}"
        pin.touch()
        # It appears under its name already pinned, or it could be taken for garbage.
        unfinished = user / "layer"
        unfinished.mkdir()
        os.link(pin, unfinished / "pin")
        size = await write(unfinished / "files")
        pin.write_text(str(size))
        name = await layer_name(name, unfinished)
        pin.rename(user / f"{pin.name.partition('-')[0]}-{name}")
        unfinished.rename(self._folder / name)

    def total_bytes(self) -> int:
        return sum(self.size_of(layer / "files") for layer in self._folder.iterdir())

    def size_of(self, layer: Path) -> int:
        """Takes one of a disk's layers. 0 once it has gone."""
        with contextlib.suppress(OSError, ValueError):
            return int(layer.with_name("pin").read_text())
        return 0

    def collect_garbage(self) -> None:
        for layer in self._folder.iterdir():
            try:
                unused = (layer / "pin").stat().st_nlink == 1
            except FileNotFoundError:  # a removal was cut short
                unused = True
            if unused:
                remove_tree(layer)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free


def _pins(user: Path) -> list[Path]:
    return [user / name for name in sorted(os.listdir(user)) if name.startswith("pin")]
