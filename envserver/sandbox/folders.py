"""The folder in which one process keeps its sandboxes, beside those of its neighbours."""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import as_owner
from envserver.sandbox.programs import run_program

OWNED_NAME = re.compile("[0-9a-f]{12}")


class OwnedFolder:
    """Locked while its owner lives. Making one clears away those whose owners have died."""

    def __init__(self, parent: Path, release_leftovers: Callable[[Path], None]) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.path = parent / secrets.token_hex(6)
        # Or a neighbour could find the folder between its making and its locking.
        parent_lock = lock_folder(parent, fcntl.LOCK_EX)
        try:
            neighbours = [folder for folder in parent.iterdir() if _is_owned(folder)]
            self.path.mkdir(mode=0o700)
            self._lock: int | None = lock_folder(self.path, fcntl.LOCK_EX)
        finally:
            os.close(parent_lock)

        for folder in neighbours:
            # In use, just cleared by another, or another user's.
            with contextlib.suppress(BlockingIOError, FileNotFoundError, PermissionError):
                lock = lock_folder(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                try:
                    release_leftovers(folder)
                    remove_tree(folder)
                finally:
                    os.close(lock)

    def remove(self) -> None:
        if self._lock is not None:
            remove_tree(self.path)
            os.close(self._lock)
            self._lock = None


def remove_tree(folder: Path) -> None:
    """Delete what a sandbox wrote, once none of its processes is left to change it."""
    try:
        if os.path.lexists(folder):
            shutil.rmtree(folder)
    except (OSError, RecursionError):
        # Unreadable or very deep folders. These programs manage both, and follow no link.
        subprocess.run(["chmod", "-R", "u+rwx", "--", folder], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", "--", folder], capture_output=True, check=False)
    if os.path.lexists(folder):  # it has files of other ids in the user's range
        with contextlib.suppress(OSError, SandboxError):
            run_program(as_owner(["/bin/rm", "-rf", "--", folder]), "Could not delete")


def flush_tree(folder: Path) -> None:
    """Its whole file system, which is quicker than each of many files. Raises SandboxError."""
    run_program(["sync", "-f", folder], f"Could not flush {folder}")


def _is_owned(folder: Path) -> bool:
    return OWNED_NAME.fullmatch(folder.name) is not None and folder.is_dir()


def lock_folder(folder: Path, operation: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
