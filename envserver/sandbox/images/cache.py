"""The forms that backends make of images on this machine. All can be made again."""

import contextlib
import errno
import fcntl
import os
import secrets
from collections.abc import Callable, Container
from pathlib import Path

from envserver.sandbox.folders import flush_tree, lock_folder, remove_tree


class Cache:
    """An entry is a folder, named by the hash of what it was made from and by its kind."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, source: str, kind: str) -> bool:
        return (self.folder / f"{source}-{kind}" / "done").exists()

    def get(self, source: str, kind: str, make: Callable[[Path], None]) -> Path:
        """`make` fills an empty folder, in one process at a time. It blocks."""
        entry = self.folder / f"{source}-{kind}"
        if not self.has(source, kind):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry.mkdir(exist_ok=True)
            lock = lock_folder(entry, fcntl.LOCK_EX)
            try:
                if not self.has(source, kind):
                    _fill(entry, make)
            finally:
                os.close(lock)
        return entry / "done"

    def hold(self, source: str, kind: str, make: Callable[[Path], None]) -> tuple[Path, int]:
        """Like `get`, with a descriptor that keeps the entry from deletion until it is closed."""
        while True:
            done = self.get(source, kind, make)
            with contextlib.suppress(FileNotFoundError):  # it has just been deleted
                lock = lock_folder(done, fcntl.LOCK_SH)
                with contextlib.ExitStack() as stack:
                    stack.callback(os.close, lock)
                    if os.path.samestat(os.fstat(lock), done.stat()):
                        return done, os.dup(lock)

    def keep_only(self, sources: Container[str]) -> None:
        for entry in list(self.folder.glob("*-*")):
            if entry.name.partition("-")[0] not in sources:
                self.delete(entry)

    def delete(self, entry: Path) -> None:
        """Unless it is held or being made. It blocks."""
        with (
            contextlib.suppress(BlockingIOError, FileNotFoundError),
            contextlib.ExitStack() as stack,
        ):
            for folder in filter(Path.exists, (entry, entry / "done")):
                stack.callback(os.close, lock_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            # Or a crash could leave it done, with files missing.
            kind = entry.name.partition("-")[2]
            try:
                entry = entry.rename(self.folder / f"deleted{secrets.token_hex(6)}-{kind}")
            except OSError as error:
                if error.errno != errno.EXDEV:  # it came with the container's own image
                    raise
            remove_tree(entry)


def _fill(entry: Path, make: Callable[[Path], None]) -> None:
    unfinished = entry / "unfinished"
    remove_tree(unfinished)
    unfinished.mkdir()
    unfinished.chmod(0o755)
    try:
        make(unfinished)
        flush_tree(unfinished)  # or a power cut could leave it done, with empty files
        unfinished.rename(entry / "done")
    finally:
        remove_tree(unfinished)
