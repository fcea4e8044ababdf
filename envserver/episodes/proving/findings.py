"""What proofs have found, kept in the data folder for other workers and later starts."""

import asyncio
import contextlib
import fcntl
import functools
import hashlib
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task

# Each format has a folder of its own, so that two releases can share a data folder.
FOLDER = "proofs/format-1"
# No key can cover everything that decides a proof, so no task is condemned for ever.
KEPT_S, KEPT_IF_IT_MAY_PASS_S = 7 * 24 * 3600, 24 * 3600
# A neighbour that has been stopped keeps its lock.
WAIT_FOR_NEIGHBOUR_S = 600


class Flaw(BaseModel):
    """Why a task is broken."""

    summary: str
    """It goes to clients."""
    details: str = ""
    """They may give the reference away, so they stay on the server."""
    may_pass: bool = False
    """An outage or a user model may be the cause, so a reset tries the task again."""

    def __str__(self) -> str:
        return f"{self.summary} {self.details}".strip()


class Finding(BaseModel):
    key: str
    task_id: str
    task_version: str
    flaw: Flaw
    time: float
    files: dict[Path, int]
    """When those that the task names were last changed. Its version has only their paths."""

    @property
    def is_current(self) -> bool:
        kept_s = KEPT_IF_IT_MAY_PASS_S if self.flaw.may_pass else KEPT_S
        return time.time() - self.time < kept_s and _changes_of(*self.files) == self.files


class Findings:
    """One environment's. A key stands for a task and all else that decides its proof.

    Files are only appended to, so readers need no lock and a torn line spoils no other.
    """

    def __init__(self, data: Path, loaded: LoadedEnvironment) -> None:
        self.grader = _grader_digest(loaded)
        self._loaded = loaded
        self._folder = data / FOLDER
        self._broken_file = self._folder / f"broken-{self.grader}.jsonl"
        self._broken: dict[str, dict[str, Finding]] = {}
        self._read_bytes = 0
        self._reading = threading.Lock()  # a large source is listed in threads

    def is_sound(self, key: str) -> bool:
        return key.encode() in _read(self._sound_file(key))

    def flaw_of(self, task_id: str, key: str) -> Flaw | None:
        found = self.suspects().get(task_id, {}).get(key)
        return found.flaw if found and found.is_current and not self.is_sound(key) else None

    def suspects(self) -> dict[str, dict[str, Finding]]:
        """By task id and key. Some may be of other versions or settings, or out of date."""
        with self._reading:
            self._catch_up()
            return self._broken

    def add(self, task: Task, key: str, flaw: Flaw | None) -> None:
        """Raises OSError."""
        file, line = self._sound_file(key), key
        if flaw is not None:
            found = Finding(
                key=key,
                task_id=task.id,
                task_version=self._loaded.catalog.version_of(task),
                flaw=flaw,
                time=time.time(),
                files=_changes_of(*_paths_in(task.model_dump())),
            )
            file, line = self._broken_file, found.model_dump_json()
        with open(self._open(file), "ab", buffering=0) as opened:
            opened.write(f"\n{line}\n".encode())

    @contextlib.asynccontextmanager
    async def claim(self, key: str) -> AsyncIterator[None]:
        """Waits while another process proves the task. The kernel frees a dead one's lock."""
        file, deadline = self._folder / f"claim-{key}", time.monotonic() + WAIT_FOR_NEIGHBOUR_S
        lock = self._open(file)
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.02)
            try:
                yield
            finally:
                file.unlink(missing_ok=True)
        finally:
            os.close(lock)

    def _catch_up(self) -> None:
        size = 0
        with contextlib.suppress(OSError):
            size = self._broken_file.stat().st_size
        if size < self._read_bytes:  # it has been deleted
            self._broken, self._read_bytes = {}, 0
        if size > self._read_bytes:
            lines, newline, _ = _read(self._broken_file, self._read_bytes).rpartition(b"\n")
            self._read_bytes += len(lines + newline)
            for line in filter(None, lines.split(b"\n")):
                with contextlib.suppress(ValidationError):
                    found = Finding.model_validate_json(line)
                    self._broken.setdefault(found.task_id, {})[found.key] = found

    def _sound_file(self, key: str) -> Path:
        """Many small ones, so that a large set needs no memory and no time at the start."""
        return self._folder / f"sound-{key[:3]}"

    def _open(self, file: Path) -> int:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def broken_tasks(data: Path, loaded: LoadedEnvironment) -> dict[str, str]:
    """By id, why each task was found broken, on any backend and under any limits."""
    findings, catalog = Findings(data, loaded), loaded.catalog
    return {
        task_id: str(flaw)
        for task_id, by_key in list(findings.suspects().items())
        for task in catalog.candidates(task_id, None, None)
        for key, found in list(by_key.items())
        if found.task_version == catalog.version_of(task)
        and (flaw := findings.flaw_of(task_id, key))
    }


def _grader_digest(loaded: LoadedEnvironment) -> str:
    """Authors mend a verifier far more often than they change its environment's `version`."""
    definition = loaded.definition
    digest = hashlib.sha256(repr((_release(), loaded.name, definition.version)).encode())
    classes = [base for each in (definition, *definition.families.values()) for base in each.mro()]
    for name in sorted({each.__module__.partition(".")[0] for each in classes} - {"envserver"}):
        digest.update(_code_digest(name) if name not in sys.stdlib_module_names else b"")
    shared = [loaded.base / os.path.expanduser(file) for file in definition.shared_files]
    digest.update(repr(_changes_of(*shared)).encode() if shared else b"")
    return digest.hexdigest()[:16]


@functools.cache
def _release() -> str:
    return version("envserver")


@functools.cache
def _code_digest(package: str) -> bytes:
    module, digest = sys.modules.get(package), hashlib.sha256()
    files = [file for top in getattr(module, "__path__", ()) for file in _modules_in(Path(top))]
    for file in files or [Path(getattr(module, "__file__", None) or os.devnull)]:
        digest.update(_read(file))
    return digest.digest()


def _modules_in(package: Path) -> Iterator[Path]:
    yield from sorted(package.glob("*.py"))
    for inner in sorted(package.glob("*/__init__.py")):
        yield from _modules_in(inner.parent)


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)


def _changes_of(*files: Path) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in files if os.path.exists(file)}


def _read(file: Path, offset: int = 0) -> bytes:
    with contextlib.suppress(OSError), open(file, "rb", buffering=0) as opened:
        opened.seek(offset)
        return opened.read()
    return b""
