"""The finished episodes of a run, on disk, so that an interrupted run goes on where it was."""

import fcntl
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import BaseModel, ValidationError

from envserver.errors import EnvserverError
from envserver.rollout.policy import Rollout

FORMAT = 1


class _Header(BaseModel):
    format: int
    run: str
    """A hash of all that decides the run."""


class _Line(BaseModel):
    slot: int
    rollout: Rollout


class Progress:
    """JSON Lines: a header, then each scored rollout with its place in the run."""

    def __init__(self, path: Path, run: str) -> None:
        self.path = path
        self.done: dict[int, Rollout] = {}
        self._run = run

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file: BinaryIO = open(self.path, "a+b")
        except OSError as error:
            raise EnvserverError(f"Cannot write {self.path}: {error.strerror}.") from error
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._read()
        except BaseException as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise EnvserverError(f"The same run is going on already ({self.path}).") from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, slot: int, rollout: Rollout) -> None:
        self._append(_Line(slot=slot, rollout=rollout))

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        if not content:
            self._append(_Header(format=FORMAT, run=self._run))
            return
        *lines, torn = content.split(b"\n")
        try:
            header = _Header.model_validate_json(lines[0] if lines else torn)
            if header.format > FORMAT:
                raise EnvserverError(f"{self.path} has format {header.format}. Upgrade envserver.")
            if header.run != self._run:
                raise EnvserverError(f"{self.path} belongs to a run with other settings or tasks.")
            self.done = {
                line.slot: line.rollout for line in map(_Line.model_validate_json, lines[1:])
            }
        except ValidationError as error:
            raise EnvserverError(f"{self.path} is not a run's progress, or is damaged.") from error
        self._file.truncate(len(content) - len(torn))

    def _append(self, line: BaseModel) -> None:
        try:
            self._file.write(line.model_dump_json().encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise EnvserverError(f"Cannot write {self.path}: {error.strerror}.") from error
