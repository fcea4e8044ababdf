"""Hard-linked copies of a read-only folder, which sandboxes use one after another.

Without mounts, a folder can lie in only one root at a time. So each running sandbox needs folders
of its own, though it shares the files in them. A rename takes a spare copy, so that all servers of
a data folder can draw on the same ones, and one that dies leaves no half-used copy among them.
"""

import contextlib
import errno
import os
import secrets
import stat
import threading
import time
from collections.abc import Container, Iterator
from pathlib import Path

from envserver.sandbox.backends.chroot.proc import add_descriptor_names
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.programs import GUEST_PATH, run_program

SPARES = "spares"
LONGEST_IDLE_NS = 3600 * 10**9
DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}

# While the others wait, a copy may come back.
_COPYING = threading.Semaphore(2)


class Trees:
    """For a folder in an entry of the cache. `kept` are the folders that a root has of its own."""

    def __init__(self, source: Path, kept: Container[str], writable: Container[str]) -> None:
        self._source = source
        self._spares = source.parents[1] / SPARES
        self._spares.mkdir(mode=0o700, exist_ok=True)
        self.parts = list(self._parts_of("", kept, writable))
        """The absolute paths that are moved into a root."""

    def take(self, location: Path) -> None:
        """It blocks, for as long as a new copy takes if none is spare."""
        if not self._take_spare(location):
            with _COPYING:
                if not self._take_spare(location):
                    run_program(["cp", "-al", self._source, location], "Could not link the image")
                    if "/dev" in self.parts:
                        _fill_devices(location / "dev")
                    if "/proc" in self.parts:
                        add_descriptor_names(location / "proc")

    def give_back(self, location: Path) -> None:
        location.rename(self._spares / f"{time.time_ns()}-{secrets.token_hex(4)}")

    def _take_spare(self, location: Path) -> bool:
        self._spares.mkdir(mode=0o700, exist_ok=True)
        for name in sorted(os.listdir(self._spares), reverse=True):
            with contextlib.suppress(FileNotFoundError):  # another has just taken it
                if _move_or_delete(self._spares / name, location):
                    return True
        return False

    def _parts_of(
        self, folder: str, kept: Container[str], writable: Container[str]
    ) -> Iterator[str]:
        for entry in list(os.scandir(f"{self._source}{folder}")):
            path = f"{folder}/{entry.name}"
            if path in kept and entry.is_dir(follow_symlinks=False):
                yield from self._parts_of(path, kept, writable)
            elif path not in kept and path not in writable and path != GUEST_PATH:
                yield path


def is_idle(last_used_ns: int) -> bool:
    return time.time_ns() - last_used_ns > LONGEST_IDLE_NS


def delete_idle_spares(cache: Cache, bin_folder: Path) -> None:
    """All but the newest of each image. It blocks."""
    for spares in cache.folder.glob(f"*/{SPARES}"):
        with contextlib.suppress(FileNotFoundError):
            for name in sorted(os.listdir(spares))[:-1]:
                if is_idle(int(name.partition("-")[0])):
                    _move_or_delete(spares / name, bin_folder / name)
                    remove_tree(bin_folder / name)


def _move_or_delete(spare: Path, location: Path) -> bool:
    """An overlay cannot move a folder that came with the container's own image."""
    try:
        spare.rename(location)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        remove_tree(spare)
        return False
    return True


def make_device(location: Path, name: str) -> None:
    os.mknod(location, stat.S_IFCHR, os.makedev(*DEVICES[name]))
    location.chmod(0o666)


def require_devices(folder: Path) -> None:
    try:
        make_device(null := folder / "null", "null")
        null.open("wb").close()
        null.unlink()
    except OSError as error:
        raise SandboxError(
            f"It cannot make /dev/null in {folder.parent} ({error.strerror}). It needs CAP_MKNOD, "
            "and --data on a local disk that is not mounted with `nodev`."
        ) from error


def _fill_devices(folder: Path) -> None:
    """In place of the mount points."""
    for name in DEVICES:
        (folder / name).unlink()
        make_device(folder / name, name)
    remove_tree(folder / "shm")
    (folder / "shm").symlink_to("../var/tmp")
