"""Where an index lies, whether it still holds, and whose turn it is to build it."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from envserver.tasks.folders import visible_files
from envserver.tasks.records import Record, TaskFileError

FORMAT = 1
KEPT_FOR_S = 30 * 24 * 3600
REPORT_EVERY_S = 5


class IndexFiles:
    """A database that is never changed, its seal, and a log of the rows that failed later.

    The seal holds a hash of all that the database depends on, and of its own size and time. It is
    also the lock, so one process builds while the others wait.
    """

    def __init__(self, folder: Path, source: Path, settings: object, modules: Iterable[str]):
        """Each `settings` has an index of its own. `modules` are those that parse the rows."""
        self._source, self._modules = source, modules
        name = folder / _hash([FORMAT, os.path.abspath(source), settings])
        self._database, self._seal, self._log, self._unfinished = (
            name.with_suffix(each) for each in (".sqlite", ".seal", ".jsonl", ".unfinished")
        )

    def open_if_current(self) -> sqlite3.Connection | None:
        if not self._seal.exists():  # as for most sources, which are small
            return None
        with self._turn():
            return self._connect() if self._is_sealed() else None

    def open(self, build: Callable[[sqlite3.Connection, bool], object]) -> sqlite3.Connection:
        """`build` fills a database, parsing every row if it is told to, and gives its summary."""
        with self._turn():
            if not self._is_sealed():
                parses_all = self._seal.read_bytes() == self._request_for_parsing()
                self._remove_unused()
                try:
                    self._build(build, parses_all)
                finally:
                    self._unfinished.unlink(missing_ok=True)
                self._seal.write_bytes(self._expected_seal())
            return self._connect()

    def unseal(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_sealed():
                self._seal.write_bytes(b"")

    def ask_for_parsing(self) -> None:
        """Has the next start build it again, by parsing every row."""
        with contextlib.suppress(OSError):
            self._seal.write_bytes(self._request_for_parsing())

    def findings(self) -> Iterator[tuple[int, str | None]]:
        with contextlib.suppress(OSError), self._log.open("rb") as log:
            for line in log:
                with contextlib.suppress(ValueError):
                    match json.loads(line):
                        case [self._stamp, int(number), str() | None as reason]:
                            yield number, reason

    def add_finding(self, number: int, reason: str | None) -> None:
        with contextlib.suppress(OSError), self._log.open("ab", buffering=0) as log:
            log.write(json.dumps([self._stamp, number, reason]).encode() + b"\n")

    def with_progress(self, records: Iterable[Record]) -> Iterator[Record]:
        sizes = {file: file.stat().st_size for file in self._source_files()}
        done: dict[Path, int] = {}
        due = time.monotonic() + REPORT_EVERY_S
        for count, record in enumerate(records):
            done[record.location.path] = record.bytes_read
            if count == 1:  # the first row shows whether an index is of use
                _say(f"Indexing {self._source}. Later starts will reuse the index.")
            elif time.monotonic() > due:
                share = sum(done.values()) / max(sum(sizes.values()), 1)
                _say(f"Indexing {self._source}: {count:,} rows ({share:.0%})")
                due = time.monotonic() + REPORT_EVERY_S
            yield record

    def _build(self, build: Callable[[sqlite3.Connection, bool], object], parses_all: bool) -> None:
        for file in (self._database, self._log, self._unfinished):
            file.unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(self._unfinished)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            summary = build(database, parses_all)
            database.execute("INSERT INTO summary VALUES (?)", (json.dumps(summary),))
            database.commit()
        self._unfinished.replace(self._database)

    def _connect(self) -> sqlite3.Connection:
        self._seal.touch()
        address = f"{self._database.absolute().as_uri()}?immutable=1"
        return sqlite3.connect(address, uri=True, check_same_thread=False)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        folder = self._seal.parent
        try:
            # It may hold copies of the tests.
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            with self._seal.open("ab") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if self._unfinished.exists():
                        _say(f"Waiting for another process to index {self._source}.")
                    fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except (OSError, sqlite3.Error) as error:
            raise TaskFileError(
                f"{self._source}: cannot be indexed in {folder}: "
                f"{getattr(error, 'strerror', error)}. Choose another folder with --data."
            ) from error

    def _is_sealed(self) -> bool:
        return self._seal.read_bytes() == self._expected_seal()

    def _expected_seal(self) -> bytes:
        sealed = _hash([self._stamp, _state_of(self._database)])
        return json.dumps({"source": os.path.abspath(self._source), "hash": sealed}).encode()

    def _request_for_parsing(self) -> bytes:
        return json.dumps({"source": os.path.abspath(self._source), "parse": self._stamp}).encode()

    @functools.cached_property
    def _stamp(self) -> str:
        """Of the source and the code, as they were before the first row was read."""
        packages = sorted({__package__, *(name.partition(".")[0] for name in self._modules)})
        files = [*self._source_files(), *(file for each in packages for file in _code_of(each))]
        return _hash([sys.version, [(os.path.abspath(file), _state_of(file)) for file in files]])

    def _source_files(self) -> list[Path]:
        source = self._source
        return [source / file for file in visible_files(source, {})] or [source]

    def _remove_unused(self) -> None:
        """Those whose source has gone, or that nobody has opened for a long time."""
        for seal in set(self._seal.parent.glob("*.seal")) - {self._seal}:
            with contextlib.suppress(OSError), seal.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_old = seal.stat().st_mtime < time.time() - KEPT_FOR_S
                if is_old or not os.path.exists(_source_in(lock.read())):
                    for file in seal.parent.glob(f"{seal.stem}.*"):
                        file.unlink()


def _source_in(seal: bytes) -> str:
    try:
        return str(json.loads(seal)["source"])
    except (ValueError, LookupError, TypeError):  # it may be about to be written
        return "/"


def _code_of(package: str) -> list[Path]:
    module: Any = sys.modules.get(package)
    if hasattr(module, "__path__"):
        return sorted(file for folder in module.__path__ for file in Path(folder).rglob("*.py"))
    return [Path(module.__file__)] if getattr(module, "__file__", None) else []


def _state_of(file: Path) -> tuple[int, ...] | None:
    """With the time of the last change to its inode, which no program can set back."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _say(text: str) -> None:
    """Not through the log, which by default shows only problems."""
    print(text, file=sys.stderr, flush=True)
