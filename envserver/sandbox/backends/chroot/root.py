"""A sandbox's root: its own files, which stay in its folder, and the image's, which it borrows."""

import contextlib
import fcntl
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from envserver.sandbox.backends.chroot.trees import Trees
from envserver.sandbox.backends.chroot.users import end_recorded_orphans
from envserver.sandbox.backends.launched.copying import copy_folder
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.errors import ImageError, LostFilesError, SandboxError
from envserver.sandbox.folders import lock_folder, remove_tree
from envserver.sandbox.images.flattening import OTHER_LAYOUT, FlatImage
from envserver.sandbox.images.image import Login
from envserver.sandbox.programs import GUEST_PATH, LAUNCHER, run_program

FORMAT = 1
RECORD = "chroot.json"
# In a layer, the folders that it has. No sandbox can write in /proc.
LAYER_RECORD = "proc"


class Layout:
    """What the roots of one image and its packages are made of. Making one blocks."""

    def __init__(self, image: FlatImage, packages: Path | None, login: Login) -> None:
        self.image = image
        self.login = login
        self.folders = _folders_above([*image.writable, GUEST_PATH])
        sources = [image.tree, *([packages] if packages else [])]
        self.trees = [Trees(each, self.folders, image.writable) for each in sources]
        if packages:
            self.trees[0].parts = [p for p in self.trees[0].parts if p not in self.trees[1].parts]
        seeds = [f"{image.tree}{path}" for path in image.writable]
        sizes = run_program([LAUNCHER, "measure", *seeds], "Could not measure the image").split()
        self.seed_bytes = sum(max(int(size), 0) for size in sizes)
        """Of the image's files that each sandbox gets a copy of. They do not count as written."""


class Root(Storage):
    """Its methods block."""

    def __init__(self, folder: Path, layout: Layout, *, kept: bool) -> None:
        super().__init__(folder.resolve(), kept=kept)
        self.layout = layout
        self.is_vacated = True
        """Whether all of its processes are known to have ended."""
        self._borrowed: list[tuple[Trees, Path]] = []
        self._has_this_layout = False

    @property
    def files(self) -> Path:
        return self.folder / "root"

    @property
    def writable(self) -> list[Path]:
        return [self.files / path[1:] for path in self.layout.image.writable]

    def assemble(self, layers: Sequence[Path], was_used: bool, guest: Path, user: int) -> None:
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o700)
        lock = lock_folder(self.folder, fcntl.LOCK_EX)  # a dead server's sandbox may be ending
        try:
            if self.files.exists():
                end_recorded_orphans(self.folder)
                _require_same_folders(_read_record(self.folder)[0], self.layout.image.writable)
                self._delete_borrowed()
            elif was_used:
                raise LostFilesError(f"The sandbox's files in {self.files} have been deleted.")
            else:
                self._fill(layers)
            self._has_this_layout = True
            self._borrow()
            os.link(guest, f"{self.files}{GUEST_PATH}")
            self._add_account(user)
        finally:
            os.close(lock)

    def release(self) -> None:
        # A process with one of these folders open could climb from it into the next one's root.
        with contextlib.suppress(OSError):
            while self._borrowed and self.is_vacated:
                trees, location = self._borrowed.pop()
                for part in trees.parts:
                    os.rename(f"{self.files}{part}", f"{location}{part}")
                trees.give_back(location)
        if not self.kept:
            remove_tree(self.folder)
        elif self._has_this_layout:
            self._delete_borrowed()

    def _fill(self, layers: Sequence[Path]) -> None:
        """Each layer is a whole copy."""
        image, unfinished = self.layout.image, self.folder / "unfinished"
        source = layers[-1] if layers and _has_files(layers[-1], image.writable) else image.tree
        remove_tree(unfinished)
        _make_folders(unfinished, self.layout.folders)
        for path in image.writable:
            _copy(source / path[1:], unfinished / path[1:], sys.maxsize)
        record = {"format": FORMAT, "writable": image.writable, "seed": self.layout.seed_bytes}
        (self.folder / RECORD).write_text(json.dumps(record))
        unfinished.rename(self.files)

    def _borrow(self) -> None:
        for number, trees in enumerate(self.layout.trees):
            trees.take(location := self.folder / f"borrowed{number}")
            for part in trees.parts:
                os.rename(f"{location}{part}", f"{self.files}{part}")
            self._borrowed.append((trees, location))

    def _delete_borrowed(self) -> None:
        """What a crash or a failure has left."""
        own = {*self.layout.folders, *self.layout.image.writable}
        left = list(self.folder.glob("borrowed*"))
        for folder in ("", *self.layout.folders):
            names = os.listdir(location := Path(f"{self.files}{folder}"))
            left += [location / name for name in names if f"{folder}/{name}" not in own]
        for path in left:
            remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def _add_account(self, user: int) -> None:
        name, home = (self.layout.login.variables[each] for each in ("USER", "HOME"))
        rows = {
            "/etc/passwd": f"{name}:x:{user}:{user}::{home}:/bin/{self.layout.login.shell}\n",
            "/etc/group": f"{name}:x:{user}:\n",
        }
        for path, row in rows.items():
            original, file = self.layout.image.tree / path[1:], self.files / path[1:]
            is_plain = not (original.parent.is_symlink() or original.is_symlink())
            if is_plain and not original.is_dir() and path not in self.layout.image.writable:
                others = original.read_bytes() if original.exists() else b""
                file.unlink(missing_ok=True)  # other roots share it
                file.write_bytes(row.encode() + others)
                file.chmod(0o644)


def own_files(folder: Path) -> list[Path]:
    """Of the disk in `folder`."""
    return [folder / "root" / path[1:] for path in _read_record(folder)[0]]


def copy_own_files(folder: Path, layers: Sequence[Path], layer: Path, max_bytes: int) -> int:
    """Gives the size, or raises SandboxError. It blocks."""
    if not (folder / "root").exists():  # no sandbox has run there
        if layers:
            return _copy(layers[-1], layer, sys.maxsize)
        layer.mkdir()
        return 0
    writable, seed_bytes = _read_record(folder)
    _make_folders(layer, _folders_above(writable))
    (layer / LAYER_RECORD).write_text(json.dumps(sorted(writable)))
    size = 0
    for path in writable:
        # The copy counts a file's bytes and a block more, so up to twice what the meter does.
        room = max_bytes + 2 * seed_bytes - size
        size += _copy(folder / "root" / path[1:], layer / path[1:], room)
    return size


def _has_files(layer: Path, writable: Sequence[str]) -> bool:
    try:
        if not os.listdir(layer):  # no sandbox had run
            return False
        saved = json.loads((layer / LAYER_RECORD).read_text())
    except (FileNotFoundError, ValueError):
        raise LostFilesError(f"{layer} is missing or damaged.") from None
    _require_same_folders(saved, writable)
    return True


def _require_same_folders(saved: Sequence[str], writable: Sequence[str]) -> None:
    """Under another layout, files would be lost, and a link among them could lead to the host's."""
    if sorted(saved) != sorted(writable):
        raise ImageError(OTHER_LAYOUT)


def _read_record(folder: Path) -> tuple[list[str], int]:
    try:
        record = json.loads((folder / RECORD).read_text())
    except (FileNotFoundError, ValueError):
        if (folder / "root").exists():
            raise LostFilesError(f"{folder / RECORD} is missing or damaged.") from None
        return [], 0
    if record["format"] != FORMAT:
        raise SandboxError(f"{folder} has format {record['format']}. Upgrade envserver.")
    return record["writable"], record["seed"]


def _copy(source: Path, copy: Path, max_bytes: int) -> int:
    if source.is_dir() and not os.listdir(source):  # most are, and a process would cost more
        copy.mkdir()
        copy.chmod(source.stat().st_mode & 0o1777)
        return 0
    return copy_folder(source, copy, max_bytes, in_namespace=False)


def _folders_above(paths: Sequence[str]) -> list[str]:
    """The outermost first, without the top."""
    return sorted({str(above) for path in paths for above in PurePosixPath(path).parents} - {"/"})


def _make_folders(top: Path, folders: Sequence[str]) -> None:
    for folder in ("", *folders):
        os.mkdir(f"{top}{folder}")
        os.chmod(f"{top}{folder}", 0o755)
