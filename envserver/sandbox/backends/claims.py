"""Ties what a backend keeps outside the data folder to the folder of a disk or a layer.

That folder holds a hard link to a file here. When the folder has gone, however that came about, the
file has one link left, and what it names is garbage.
"""

import contextlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

CLAIM = "claim"


class Claims:
    def __init__(self, folder: Path, release: Callable[[str], bool]) -> None:
        """`release` deletes what has a name, and says whether it could."""
        self._folder = folder
        self._release = release
        self.in_use: set[str] = set()
        """Those that need not be looked at."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def claim(self, owner_folder: Path) -> str:
        """The name that `owner_folder` has, or a new one."""
        if not (owner_folder / CLAIM).exists():
            name = secrets.token_hex(8)
            owner_folder.mkdir(exist_ok=True)
            (owner_folder / CLAIM).write_text(name)
            os.link(owner_folder / CLAIM, self._folder / name)
        return name_in(owner_folder)

    def collect(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            for name in set(os.listdir(self._folder)) - self.in_use:
                with contextlib.suppress(FileNotFoundError):  # another has just collected it
                    if (self._folder / name).stat().st_nlink == 1:
                        self.release(name)

    def release(self, name: str) -> None:
        """Once its owner's folder has gone."""
        if self._release(name):
            (self._folder / name).unlink(missing_ok=True)
        self.in_use.discard(name)


def name_in(owner_folder: Path) -> str:
    return (owner_folder / CLAIM).read_text()
