"""Writes local files whole, flushes them, and keeps other users out of folders."""

import contextlib
import os
import secrets
import shutil
import stat
from pathlib import Path


def write_atomically(path: Path, content: bytes | Path, *, durable: bool = False) -> None:
    """No reader, and no crash of this process, sees half of it. Raises OSError.

    Args:
        content: The bytes, or a file to copy.
        durable: Whether to wait for the disk, so that no power cut leaves half of it either.
    """
    unfinished = path.with_name(f".{secrets.token_hex(8)}")
    try:
        if isinstance(content, Path):
            shutil.copyfile(content, unfinished)
        else:
            unfinished.write_bytes(content)
        if durable:
            flush(unfinished)
        os.replace(unfinished, path)
    except BaseException:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        raise


def flush(path: Path) -> None:
    """Waits until a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_private(folder: Path) -> None:
    """Makes it if need be. Stored episodes hold graders' output, and so parts of the tests.

    Its group keeps access if it is set-group-id, as shared folders are.
    """
    folder.mkdir(mode=0o770, parents=True, exist_ok=True)
    status = folder.stat()
    closed = stat.S_IRWXO | (0 if status.st_mode & stat.S_ISGID else stat.S_IRWXG)
    # A sticky one, such as /tmp, is everybody's.
    is_ours = status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX
    if is_ours and status.st_mode & closed:
        with contextlib.suppress(PermissionError):  # a file system that has no modes
            folder.chmod(stat.S_IMODE(status.st_mode) & ~closed)
