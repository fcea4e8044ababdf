"""Marks the episodes that a training run rolled back when it was restarted from a checkpoint."""

import contextlib
import hashlib
from pathlib import Path

from envserver.journal import Journal, JournalError
from envserver.journal.records import Note, Start
from envserver.journal.store import is_id
from envserver.storage.files import write_atomically


def note_training_step(data: Path, start: Start) -> None:
    """Keeps a list for each rank of a run, so that its episodes are found without a search."""
    match start.labels:
        case {"run": str(run), "rank": int(rank), "step": int(step)}:
            if start.labels.get("phase") == "eval":
                step -= 1  # it measured what that step's checkpoint holds, and is not run again
            with open(_list_of(data, run, rank, start.labels.get("training_id")), "a") as episodes:
                episodes.write(f"{step} {start.trajectory_id}\n")


def supersede(
    data: Path, run: str, rank: int, from_step: int, training_id: str | None = None
) -> int:
    """Label those of `from_step` and later, and say how many there were."""
    path, journal = _list_of(data, run, rank, training_id), Journal(data)
    kept, marked = [], 0
    for line in path.read_text().splitlines(keepends=True) if path.exists() else ():
        with contextlib.suppress(ValueError, JournalError):  # torn
            step, trajectory_id = line.split()
            if int(step) < from_step:
                kept.append(line)
            elif is_id(trajectory_id):
                journal.log_of(trajectory_id).amend(Note(labels={"superseded": True}))
                marked += 1
    if marked:
        write_atomically(path, "".join(kept).encode())
    return marked


def _list_of(data: Path, run: str, rank: int, training_id: object) -> Path:
    key = (run, rank) if training_id is None else (run, rank, training_id)
    return data / "runs" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.steps"
