"""Where a sandbox's folder lies. Commands see its real path, so their user must reach it.

An ordinary user's lies in the data folder. Root's sandboxes are another user, to whom that is
closed, so theirs lie in /var/tmp.
"""

import os
from pathlib import Path

from envserver.sandbox.backends.claims import CLAIM, Claims, name_in
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids

OUTSIDE = Path("/var/tmp")


class ProcessStorage(Storage):
    def __init__(self, owner_folder: Path, location: Path, *, kept: bool) -> None:
        super().__init__(owner_folder, kept=kept)
        self._location = location

    @property
    def files(self) -> Path:
        return self._location / "files"

    def release(self) -> None:
        if not self.kept:
            remove_tree(self._location)
            remove_tree(self.folder)


class StorageFolders:
    def __init__(self, claims: Path) -> None:
        self._claims = Claims(claims, _release) if os.geteuid() == 0 else None
        self.collect()

    def open(self, owner_folder: Path, *, kept: bool) -> ProcessStorage:
        owner_folder.mkdir(exist_ok=True)
        if self._claims is None:
            return ProcessStorage(owner_folder, owner_folder, kept=kept)
        location = _location_of(self._claims.claim(owner_folder))
        location.mkdir(mode=0o700, exist_ok=True)
        if location.lstat().st_uid != 0:
            raise SandboxError(f"{location} belongs to another user.")
        os.chown(location, 0, host_ids().group)
        location.chmod(0o710)
        return ProcessStorage(owner_folder, location, kept=kept)

    def outside_of(self, owner_folder: Path) -> list[Path]:
        return [_location_of(name_in(owner_folder))] if (owner_folder / CLAIM).exists() else []

    def collect(self) -> None:
        if self._claims is not None:
            self._claims.collect()


def _location_of(name: str) -> Path:
    return OUTSIDE / f"envserver-{name}"


def _release(name: str) -> bool:
    if not _location_of(name).is_symlink():
        remove_tree(_location_of(name))
    return True
