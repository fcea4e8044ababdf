"""Keeps the working directory and the temporary one the same on both sides.

Only folders and regular files cross. It calls `posix`, since tests patch `open` and `os`.
"""

import contextlib
import os
import posix
import stat
import sys
from _io import FileIO
from os.path import realpath
from time import time_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

MAX_FILES, MAX_BYTES = 2000, 8 * 1024 * 1024
# File times are coarse, so a file this young may change again and look the same.
RECENT_NS = 50_000_000


class Folder:
    """A change is a path, a mode, a time and the content. A mode of 0 removes the path."""

    def __init__(self) -> None:
        # The checker's own code lies in the first working directory, so that one is not shared.
        # The name is no identifier, so nothing can be imported through the folder above.
        self.path = f"{posix.getcwd()}/shared.files"
        for name in ("work", "tmp"):
            os.makedirs(f"{self.path}/{name}")
        posix.chdir(f"{self.path}/work")
        os.environ["TMPDIR"] = f"{self.path}/tmp"
        self._known: dict[str, tuple[int, int, bytes]] = {}
        self._settled: dict[str, tuple[int, ...]] = {}
        self.changes()

    def working_directory(self) -> str:
        try:
            return posix.getcwd()
        except OSError:  # it has been removed
            return ""

    def keep_off_the_import_path(self) -> None:
        """Even if the tests put it there, as with `sys.path.append(".")`."""

        def hook(entry: str) -> "Any":
            is_relative = not entry.startswith("/")  # which moves with the working directory
            if not is_relative and not f"{realpath(entry)}/".startswith(f"{self.path}/"):
                raise ImportError
            return _NoModules()

        sys.path_hooks.insert(0, hook)
        os.environ["PYTHONSAFEPATH"] = "1"

    def changes(self) -> "list[tuple[str, int, int, bytes]]":
        """What lies past the limits is left out, as if it were not there."""
        found: dict[str, tuple[int, int, bytes]] = {}
        room = MAX_BYTES
        for name, status in self._walk():
            if len(found) == MAX_FILES:
                break
            if stat.S_ISDIR(status.st_mode):
                found[name] = (status.st_mode, 0, b"")
            elif stat.S_ISREG(status.st_mode) and status.st_size <= room:
                room -= status.st_size
                found[name] = (status.st_mode, status.st_mtime_ns, self._content(name, status))
        known, self._known = self._known, found
        removed = [(name, 0, 0, b"") for name in sorted(known.keys() - found, reverse=True)]
        return removed + [(name, *now) for name, now in found.items() if known.get(name) != now]

    def apply(self, changes: "Sequence[Any]") -> None:
        """Raises ValueError or TypeError for what no honest side would send."""
        if len(changes) > 2 * MAX_FILES:
            raise ValueError("there are too many files")
        for change in changes:
            name, mode, _, _ = change
            if list(map(type, change)) != [str, int, int, bytes] or {"", ".", ".."} & {
                *name.split("/")
            }:
                raise ValueError("a change to a file is malformed")
            self._settled.pop(name, None)
            self._known.pop(name, None)
            if mode:
                self._known[name] = change[1:]
        sizes = [len(content) for _, _, content in self._known.values()]
        if len(sizes) > MAX_FILES or sum(sizes) > MAX_BYTES:
            raise ValueError("the files are too large")

        # Never through a link that this side has made.
        paths: list[Any] = [(f"{self.path}/{name}", *rest) for name, *rest in changes]
        direct = [change for change in paths if realpath(change[0]) == change[0]]
        for change in direct:
            with contextlib.suppress(OSError):
                _write(*change)
        for path, mode, _, _ in reversed(direct):
            with contextlib.suppress(OSError):
                if mode:
                    posix.chmod(path, mode & 0o777)

    def _walk(self) -> "Iterator[tuple[str, os.stat_result]]":
        folders = [""]
        for folder in folders:
            with contextlib.suppress(OSError):
                for name in sorted(posix.listdir(f"{self.path}/{folder}")):
                    status = posix.lstat(f"{self.path}/{folder}{name}")
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(f"{folder}{name}/")
                    yield folder + name, status

    def _content(self, name: str, status: os.stat_result) -> bytes:
        signature = (status.st_ino, status.st_size, status.st_ctime_ns)
        content = self._known[name][2] if name in self._known else b""
        if self._settled.pop(name, None) != signature or name not in self._known:
            with contextlib.suppress(OSError), FileIO(f"{self.path}/{name}") as file:
                content = file.read(status.st_size)
        if status.st_ctime_ns < time_ns() - RECENT_NS:
            self._settled[name] = signature
        return content


class _NoModules:
    def find_spec(self, *_: object) -> None:
        return None


def _write(path: str, mode: int, modified_ns: int, content: bytes) -> None:
    try:
        before = posix.lstat(path).st_mode
    except FileNotFoundError:
        before = 0
    if before and stat.S_IFMT(before) != stat.S_IFMT(mode):
        (posix.rmdir if stat.S_ISDIR(before) else posix.unlink)(path)
    elif before:
        posix.chmod(path, 0o700)
    if stat.S_ISDIR(mode) and not stat.S_ISDIR(before):
        posix.mkdir(path)
    elif stat.S_ISREG(mode):
        with FileIO(path, "w") as file:  # in place, since this side may have it open
            file.write(content)
        posix.utime(path, ns=(modified_ns, modified_ns))
