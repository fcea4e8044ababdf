"""How far a run has come, on disk, so that an interrupted run goes on where it was."""

import contextlib
import fcntl
import secrets
from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO, Self

from pydantic import BaseModel, Field, ValidationError

from envserver.rollout.policy import Rollout
from envserver_protocol.errors import EnvserverError

FORMAT = 1


class _Header(BaseModel):
    format: int
    settings: str
    """A hash of all that decides the run."""
    grading: str | None = None
    """Another server's hash of its tests and reward settings."""
    run: str = Field(default_factory=lambda: secrets.token_hex(6))
    secret: str = Field(default_factory=lambda: secrets.token_urlsafe(18))
    """The start of each episode's resume key."""


class _Line(BaseModel):
    """Holds a scored rollout, or one reply of the model in an attempt."""

    slot: int
    rollout: Rollout | None = None
    attempt: int = 0
    reply: Any = None


def is_of_first_release(path: Path) -> bool:
    """Release 0.1.0 knew a run by the prompts and versions of all its tasks, however many."""
    with contextlib.suppress(OSError, ValidationError), path.open("rb") as file:
        return "grading" not in _Header.model_validate_json(file.readline()).model_fields_set
    return False


class Progress:
    def __init__(
        self, path: Path, settings: str, grading: str | None = None, *, fresh: bool = False
    ) -> None:
        self.path = path
        self.done: dict[int, Rollout] = {}
        self.replies: defaultdict[int, dict[int, list[Any]]] = defaultdict(dict)
        """By slot and attempt, for the conversations that were half finished."""
        self._header = _Header(format=FORMAT, settings=settings, grading=grading)
        self._fresh = fresh

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            self._file: BinaryIO = open(self.path, "a+b")
        except OSError as error:
            raise EnvserverError(f"Cannot write {self.path}: {error.strerror}.") from error
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._fresh:
                self._file.truncate(0)
            self._read()
        except BaseException as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise EnvserverError(f"The same run is going on already ({self.path}).") from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def run(self) -> str:
        return self._header.run

    def resume_key(self, slot: int, attempt: int) -> str:
        return f"{self._header.secret}-{slot}-{attempt}"

    def add_rollout(self, slot: int, rollout: Rollout) -> None:
        self._append(_Line(slot=slot, rollout=rollout))

    def add_reply(self, slot: int, attempt: int, reply: object) -> None:
        self._append(_Line(slot=slot, attempt=attempt, reply=reply))

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        if not content:
            self._append(self._header)
            return
        *lines, torn = content.split(b"\n")
        try:
            header = _Header.model_validate_json(lines[0] if lines else torn)
            if header.format > FORMAT:
                raise EnvserverError(f"{self.path} has format {header.format}. Upgrade envserver.")
            if header.settings != self._header.settings:
                raise EnvserverError(
                    f"{self.path} belongs to a run with other settings or tasks. If that run did "
                    "not grade last messages, continue it with grade_last_message=False."
                )
            if len({header.grading, self._header.grading} - {None}) > 1:
                raise EnvserverError(
                    f"The server's tests or rewards have changed since the run in {self.path} "
                    "began. Put them back, or start over with --fresh or by deleting that file."
                )
            for line in lines[1:]:
                self._take_in(_Line.model_validate_json(line))
        except ValidationError as error:
            raise EnvserverError(f"{self.path} is not a run's progress, or is damaged.") from error
        self._header = header
        self._file.truncate(len(content) - len(torn))

    def _take_in(self, line: _Line) -> None:
        if line.rollout is not None:
            self.done[line.slot] = line.rollout
            self.replies.pop(line.slot, None)
        elif line.reply is None:  # the attempt has begun
            self.replies[line.slot] = {line.attempt: []}
        else:
            self.replies[line.slot].setdefault(line.attempt, []).append(line.reply)

    def _append(self, line: BaseModel) -> None:
        try:
            self._file.write(line.model_dump_json().encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise EnvserverError(f"Cannot write {self.path}: {error.strerror}.") from error
