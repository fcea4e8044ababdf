"""What the journal keeps for episodes that can move between machines."""

import contextlib
import os
import time
from pathlib import Path

from pydantic import ValidationError

from envserver.journal.records import Origin
from envserver.journal.trajectory import Trajectory
from envserver.storage.files import write_atomically


class Marks:
    """A set of trajectory ids, as empty files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, trajectory_id: str) -> bool:
        return (self._folder / trajectory_id).exists()

    def add(self, trajectory_id: str) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (self._folder / trajectory_id).touch()

    def discard(self, trajectory_id: str) -> None:
        (self._folder / trajectory_id).unlink(missing_ok=True)

    def older_than(self, seconds: float) -> list[str]:
        return [path.name for path in _older_than(self._folder, seconds)]


class RemoteParents:
    """The steps that forks share with parents which were played on another machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, origin: Origin, trajectory_json: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._path(origin), trajectory_json)

    def read(self, origin: Origin) -> Trajectory | None:
        with contextlib.suppress(FileNotFoundError, ValidationError):  # as a power cut leaves it
            os.utime(self._path(origin))
            return Trajectory.model_validate_json(self._path(origin).read_bytes())
        return None

    def remove_unused(self, seconds: float) -> None:
        for path in _older_than(self._folder, seconds):
            path.unlink(missing_ok=True)

    def _path(self, origin: Origin) -> Path:
        return self._folder / f"{origin.trajectory_id}-{origin.steps}.json"


def _older_than(folder: Path, seconds: float) -> list[Path]:
    old = []
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            old += [path] if path.stat().st_mtime <= time.time() - seconds else []
    return old
