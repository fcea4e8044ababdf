"""Cuts a file that a power cut has damaged back to the records that are whole."""

from envserver.journal.errors import DamagedJournalError, UnknownTrajectoryError
from envserver.journal.records import End, Start
from envserver.journal.store import Journal
from envserver.journal.trajectory import (
    Trajectory,
    begins_with_start,
    parse_trajectory,
    whole_lines,
)

DAMAGED = "Its journal is incomplete or damaged, as after a power cut."
UNKNOWN = "unknown"


def looks_unfinished(content: bytes) -> bool:
    """A quick test, which passes a file that ends an episode or only amends one."""
    if not content or b"\0" in content:  # no record has that byte
        return True
    return begins_with_start(content) and b'"record":"end"' not in whole_lines(content)


def read_if_whole(journal: Journal, trajectory_id: str) -> Trajectory | None:
    """A last record that is only torn does not count: a server that dies leaves one too."""
    try:
        if b"\0" not in journal.records_of(trajectory_id):
            return journal.read(trajectory_id)
    except (DamagedJournalError, UnknownTrajectoryError):
        pass
    return None


def end_damaged(journal: Journal, trajectory_id: str) -> tuple[Trajectory, End | None]:
    """Nobody may be playing it. Gives its own records, and the ending if that had to be added."""
    log = journal.log_of(trajectory_id)
    here = log.records_from(0) if log.size else b""
    if (records := journal.archived(trajectory_id)) is None:
        records = _whole_part(here) or _line(_unknown_start(trajectory_id))
    else:  # the file holds only what was added since
        records += here
        records = _whole_part(b"".join(dict.fromkeys(records.splitlines(keepends=True))))
    trajectory, ending = parse_trajectory(records, trajectory_id), None
    if trajectory.end is None:
        trajectory.end = ending = End(status="error", reason=DAMAGED)
        records += _line(ending)
    if records != here or log.size != len(here):
        log.begin_with(records)
    return trajectory, ending


def _whole_part(content: bytes) -> bytes:
    try:
        parse_trajectory(content, "")
    except DamagedJournalError as error:
        return _whole_part(content[: error.offset]) if error.offset else b""
    return whole_lines(content)


def _line(record: Start | End) -> bytes:
    return record.model_dump_json().encode() + b"\n"


def _unknown_start(trajectory_id: str) -> Start:
    """So that its key, `show` and the lake find an episode like any other."""
    names = ("environment", "environment_version", "task_id", "task_version", "backend")
    return Start.model_validate(
        dict.fromkeys((*names, "image_digest"), UNKNOWN)
        | dict.fromkeys(("episode_id", "split", "level"))
        | {"trajectory_id": trajectory_id, "seed": 0, "prompt": ""}
        | {"limits": {}, "tools": [], "labels": {}}
    )
