"""Where the journal's files are, and how an episode is found there or in the archive."""

import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

from envserver.journal.archive import Archive
from envserver.journal.blobs import Blobs
from envserver.journal.errors import DamagedJournalError, JournalError, UnknownTrajectoryError
from envserver.journal.holds import Holds
from envserver.journal.log import EpisodeLog
from envserver.journal.records import Origin
from envserver.journal.replication import Marks, RemoteParents
from envserver.journal.trajectory import Trajectory, begins_with_start, parse_trajectory, united

# The date comes first, so an id alone finds its file. Ids sort by time, to the millisecond.
_ID_PREFIX = re.compile(r"\d{8}-[0-9a-f-]*")
_ID = re.compile(r"\d{8}-\d{9}-[0-9a-f]{10}")


class Journal:
    def __init__(self, data: Path, archive: Archive | None = None) -> None:
        self.blobs = Blobs(data / "blobs", archive)
        self.holds = Holds(data / "holds")
        self.unconfirmed = Marks(data / "unconfirmed")
        """Episodes of a fleet whose ending its store has not accepted. Theirs may not count."""
        self.confirmed = Marks(data / "confirmed")
        """Those whose ending it has, and still holds."""
        self.remote_parents = RemoteParents(data / "borrowed")
        self.folder = data / "journal"
        self._archive = archive

    def new_log(self) -> EpisodeLog:
        now = datetime.now(UTC)
        name = f"{now:%Y%m%d-%H%M%S}{now.microsecond // 1000:03}-{secrets.token_hex(5)}"
        day = self.folder / name[:8]
        try:
            os.makedirs(day, exist_ok=True)
        except OSError as error:
            raise JournalError(f"Cannot write {day}: {error.strerror}.") from error
        return EpisodeLog(day / f"{name}.jsonl")

    def has(self, trajectory_id: str) -> bool:
        """Whether it has a file here."""
        return is_id(trajectory_id) and self._path(trajectory_id).exists()

    def files(self) -> list[Path]:
        """The oldest first."""
        return sorted(path for path in self.folder.glob("*/*.jsonl") if is_id(path.stem))

    def files_that_count(self) -> list[Path]:
        return [path for path in self.files() if path.stem not in self.unconfirmed]

    def log_of(self, trajectory_id: str) -> EpisodeLog:
        return EpisodeLog(self._path(trajectory_id))

    def reopen(self, trajectory_id: str) -> EpisodeLog:
        """For its new owner."""
        log = self.log_of(trajectory_id)
        log.cut_torn_record()
        return log

    def read(self, trajectory_id: str) -> Trajectory:
        """Takes an id, the start of one if that is unique, or `last`. A fork has all its steps."""
        trajectory_id = trajectory_id if is_id(trajectory_id) else self._find(trajectory_id)
        trajectory = parse_trajectory(self.records_of(trajectory_id), self._path(trajectory_id))
        if parent := trajectory.start.parent:
            trajectory.steps[:0] = self.read_up_to(parent).steps
        return trajectory

    def records_of(self, trajectory_id: str) -> bytes:
        """The file is read first, since records only ever move from it to the archive."""
        path = self._path(trajectory_id)
        try:
            here = path.read_bytes()
        except FileNotFoundError:
            here = None
        except OSError as error:
            raise JournalError(f"Cannot read {path}: {error.strerror}.") from error
        if here is not None and begins_with_start(here):
            return here
        if moved := self.archived(trajectory_id):
            return united(moved, here) if here else moved
        if here is None:
            raise self._unknown(trajectory_id)
        return here

    def archived(self, trajectory_id: str) -> bytes | None:
        return self._archive.records_of(trajectory_id) if self._archive else None

    def read_up_to(self, origin: Origin) -> Trajectory:
        if copied := self.remote_parents.read(origin):
            return copied
        whole = self.read(origin.trajectory_id)
        if whole.ready is None or sum(bool(step.result) for step in whole.steps) < origin.steps:
            raise DamagedJournalError(f"{origin.trajectory_id} has lost steps that a fork shares.")
        return whole.model_copy(update={"steps": whole.steps[: origin.steps], "end": None})

    def _path(self, trajectory_id: str) -> Path:
        return self.folder / trajectory_id[:8] / f"{trajectory_id}.jsonl"

    def _find(self, wanted: str) -> str:
        if wanted != "last" and not _ID_PREFIX.fullmatch(wanted):
            raise self._unknown(wanted)
        prefix = "" if wanted == "last" else wanted
        matches = {path.stem for path in self.files() if path.stem.startswith(prefix)}
        matches.update(self._archive.newest_ids(prefix) if self._archive else ())
        if not matches:
            raise self._unknown(wanted)
        if prefix and len(matches) > 1:
            raise JournalError(f"Several trajectories start with {wanted!r}. Give more of it.")
        return max(matches)

    def _unknown(self, wanted: str) -> JournalError:
        message = f"{self.folder.parent} has no trajectory {wanted!r}. Is --data right?"
        return UnknownTrajectoryError(message)


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))
