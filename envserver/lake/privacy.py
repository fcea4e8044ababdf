"""Stored episodes hold graders' output, and so parts of the tests."""

import contextlib
import os
import stat
from pathlib import Path


def make_private(folder: Path) -> None:
    """Makes it if need be. Its group keeps access if it is set-group-id, as shared folders are."""
    folder.mkdir(mode=0o770, parents=True, exist_ok=True)
    status = folder.stat()
    closed = stat.S_IRWXO | (0 if status.st_mode & stat.S_ISGID else stat.S_IRWXG)
    # A sticky one, such as /tmp, is everybody's.
    is_ours = status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX
    if is_ours and status.st_mode & closed:
        with contextlib.suppress(PermissionError):  # a file system that has no modes
            folder.chmod(stat.S_IMODE(status.st_mode) & ~closed)
