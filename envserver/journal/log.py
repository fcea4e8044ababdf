"""One episode's file."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic_core import to_json

from envserver.journal.errors import JournalError
from envserver.journal.records import Amendment, Record
from envserver.journal.trajectory import whole_lines
from envserver.storage.files import write_atomically


class EpisodeLog:
    """A record that it has accepted survives the death of the server."""

    def __init__(self, path: Path) -> None:
        self.trajectory_id = path.stem
        self._path = path

    def append(self, record: Record) -> None:
        # Opened each time: thousands of episodes would otherwise hold as many descriptors.
        try:
            file = os.open(str(self._path), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                _write(file, record)
            finally:
                os.close(file)
        except OSError:
            with self._explaining():  # only now, since every step passes through here twice
                raise

    def amend(self, record: Amendment) -> None:
        """The episode may have ended, and its file may be moving to the lake or have gone."""
        with self._explaining():
            while True:
                self._path.parent.mkdir(exist_ok=True)
                with open(self._path, "ab", buffering=0) as file:
                    if _lock(file).st_nlink:
                        _write(file.fileno(), record)
                        return

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def records_from(self, offset: int) -> bytes:
        with self._explaining(), open(self._path, "rb") as file:
            file.seek(offset)
            return whole_lines(file.read())

    def begin_with(self, records: bytes) -> None:
        """Those that another machine wrote."""
        with self._explaining():
            self._path.parent.mkdir(exist_ok=True)
            write_atomically(self._path, records)

    def delete(self) -> None:
        with self._explaining():
            self._path.unlink(missing_ok=True)

    def remove_unless_amended(self, size: int) -> None:
        with (
            self._explaining(),
            contextlib.suppress(FileNotFoundError),
            open(self._path, "r+b") as file,
        ):
            status = _lock(file)
            if status.st_nlink and status.st_size == size:
                self._path.unlink()

    def cut_torn_record(self) -> None:
        """Or it would spoil the next."""
        with (
            self._explaining(),
            contextlib.suppress(FileNotFoundError),
            open(self._path, "r+b") as file,
        ):
            file.seek(max(_lock(file).st_size - 1, 0))
            if file.read() != b"\n":
                file.seek(0)
                file.truncate(len(whole_lines(file.read())))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"Cannot write {self._path}: {error.strerror}.") from error


def _lock(file: BinaryIO) -> os.stat_result:
    fcntl.flock(file, fcntl.LOCK_EX)
    return os.fstat(file.fileno())


def _write(file: int, record: Record) -> None:
    line, written = to_json(record) + b"\n", 0
    try:
        while written < len(line):
            written += os.write(file, line[written:])
    except OSError:
        with contextlib.suppress(OSError):  # half a line would spoil the next one too
            os.ftruncate(file, os.fstat(file).st_size - written)
        raise
