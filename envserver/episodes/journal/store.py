"""Where the journal's files are, and how a record is added to one."""

import contextlib
import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

from envserver.episodes.journal.blobs import Blobs
from envserver.episodes.journal.errors import JournalError
from envserver.episodes.journal.records import Record
from envserver.episodes.journal.trajectory import Trajectory, read_trajectory

# The date comes first, so an id alone finds its file. Ids sort by time, to the millisecond.
_ID_PREFIX = re.compile(r"\d{8}-[0-9a-f-]*")


class EpisodeLog:
    """One episode's file. A record that `append` accepted survives the death of the server."""

    def __init__(self, path: Path) -> None:
        self.trajectory_id = path.stem
        self._path = path

    def append(self, record: Record) -> None:
        line = record.model_dump_json().encode() + b"\n"
        try:
            # Opened each time: thousands of episodes would otherwise hold as many descriptors.
            with open(self._path, "ab", buffering=0) as file:
                length = file.tell()
                try:
                    written = 0
                    while written < len(line):
                        written += file.write(line[written:])
                except OSError:
                    with contextlib.suppress(OSError):
                        file.truncate(length)  # half a line would spoil the next one too
                    raise
        except OSError as error:
            raise JournalError(f"Cannot write {self._path}: {error.strerror}.") from error


class Journal:
    def __init__(self, data: Path) -> None:
        self.blobs = Blobs(data / "blobs")
        self._folder = data / "journal"

    def new_log(self) -> EpisodeLog:
        now = datetime.now(UTC)
        name = f"{now:%Y%m%d-%H%M%S}{now.microsecond // 1000:03}-{secrets.token_hex(5)}"
        day = self._folder / name[:8]
        try:
            os.makedirs(day, exist_ok=True)
        except OSError as error:
            raise JournalError(f"Cannot write {day}: {error.strerror}.") from error
        return EpisodeLog(day / f"{name}.jsonl")

    def read(self, trajectory_id: str) -> Trajectory:
        """Takes an id, the start of one if that is unique, or `last`."""
        try:
            return read_trajectory(self._find(trajectory_id))
        except OSError as error:
            raise JournalError(f"Cannot read {error.filename}: {error.strerror}.") from error

    def _find(self, wanted: str) -> Path:
        matches = []
        if wanted == "last":
            for day in sorted(self._folder.glob("[0-9]*"), reverse=True):
                if matches := sorted(day.glob("*.jsonl"))[-1:]:
                    break
        elif _ID_PREFIX.fullmatch(wanted):
            exact = self._folder / wanted[:8] / f"{wanted[:100]}.jsonl"
            matches = [exact] if exact.exists() else list(exact.parent.glob(f"{wanted}*.jsonl"))
        if not matches:
            raise JournalError(f"{self._folder} has no trajectory {wanted!r}. Is --data right?")
        if len(matches) > 1:
            raise JournalError(
                f"{len(matches)} trajectories start with {wanted!r}. Give more of it."
            )
        return matches[0]
