"""Where a sandbox's folder lies. Commands see its real path, so their user must reach it.

An ordinary user's lies in the data folder. Root's sandboxes are another user, to whom that is
closed, so theirs lie in /var/tmp.
"""

import os
from pathlib import Path

from envserver.sandbox.backends.claims import CLAIM, Claims, name_in
from envserver.sandbox.backends.launched.box import Storage
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids

OUTSIDE = Path("/var/tmp")


class Yard(Storage):
    def __init__(self, holder: Path, place: Path, *, kept: bool) -> None:
        super().__init__(holder, kept=kept)
        self._place = place

    @property
    def files(self) -> Path:
        return self._place / "files"

    def release(self) -> None:
        if not self.kept:
            remove_tree(self._place)
            remove_tree(self.folder)


class Yards:
    def __init__(self, claims: Path) -> None:
        self._claims = Claims(claims, _release) if os.geteuid() == 0 else None
        self.collect()

    def open(self, holder: Path, *, kept: bool) -> Yard:
        holder.mkdir(exist_ok=True)
        if self._claims is None:
            return Yard(holder, holder, kept=kept)
        place = _place_of(self._claims.claim(holder))
        place.mkdir(mode=0o700, exist_ok=True)
        if place.lstat().st_uid != 0:
            raise SandboxError(f"{place} belongs to another user.")
        os.chown(place, 0, host_ids().group)
        place.chmod(0o710)
        return Yard(holder, place, kept=kept)

    def outside_of(self, holder: Path) -> list[Path]:
        return [_place_of(name_in(holder))] if (holder / CLAIM).exists() else []

    def collect(self) -> None:
        if self._claims is not None:
            self._claims.collect()


def _place_of(name: str) -> Path:
    return OUTSIDE / f"envserver-{name}"


def _release(name: str) -> bool:
    if not _place_of(name).is_symlink():
        remove_tree(_place_of(name))
    return True
