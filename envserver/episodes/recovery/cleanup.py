"""Takes up what a server left on disk, whether it stopped, died or only parked it."""

import contextlib
import logging
import time
from collections.abc import Callable, Container
from pathlib import Path

from pydantic import ValidationError

from envserver.episodes.history import SUBMITTED, action_of, failed
from envserver.episodes.recovery.directories import EpisodeDirectory, Lease
from envserver.journal import Journal, Trajectory, repair
from envserver.journal.records import Checkpoint, End, Result
from envserver_protocol.errors import EnvserverError
from envserver_protocol.replies import StepObservation

INTERRUPTED = (
    "Interrupted: the server stopped while this call ran. It may have done some or all of its "
    "work, and it was not run again."
)
# A directory that is younger may not have been locked by its maker yet.
NEWBORN_S = 10

OnEnd = Callable[[End, str], object]
"""Is told how an episode has been ended here, and its id."""

logger = logging.getLogger(__name__)


def settle(journal: Journal, directory: EpisodeDirectory, on_end: OnEnd) -> Trajectory:
    """Bring an episode that nobody owned to a state from which it can go on, or end it."""
    trajectory, lease = repair.read_if_whole(journal, directory.folder.name), directory.read_lease()
    size = journal.log_of(directory.folder.name).size
    if trajectory is None or (directory.manifest and size < directory.manifest.journal_bytes):
        return _end_damaged(journal, directory.folder.name, on_end)
    if trajectory.end is not None:
        return trajectory
    log = journal.reopen(directory.folder.name)
    if trajectory.steps and trajectory.steps[-1].result is None:
        trajectory.steps[-1].result = result = _interrupted(trajectory)
        log.append(result)
    if ending := _ending_for(directory, lease):
        log.append(ending)
        trajectory.end = ending
        on_end(ending, directory.folder.name)
    elif lease is not None and lease.expires is None:
        # Its own server's, since a neighbour with a shorter one may be the first to find it.
        directory.write_lease(time.time() + trajectory.start.limits["lease_s"])
    return trajectory


def read_ended(journal: Journal, trajectory_id: str, on_end: OnEnd) -> Trajectory:
    """For an episode with no directory. Raises UnknownTrajectoryError if it has been deleted."""
    journal.records_of(trajectory_id)
    trajectory = repair.read_if_whole(journal, trajectory_id)
    if trajectory is None or trajectory.end is None:
        return _end_damaged(journal, trajectory_id, on_end)
    return trajectory


def sweep(
    journal: Journal, directories: Path, own: Container[str], on_end: OnEnd, thorough: bool
) -> int:
    """End and remove what cannot be resumed, and count the rest. It blocks while it deletes.

    A `thorough` one, as a server starts, also reads every journal.
    """
    waiting = 0
    for folder in directories.iterdir():
        if folder.name in own:
            continue
        with contextlib.suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
            directory = EpisodeDirectory.claim(folder)
            try:
                if _is_worth_keeping(journal, directory, on_end, thorough):
                    waiting += 1
                else:
                    directory.remove()
            except (EnvserverError, OSError, ValidationError) as error:
                logger.warning("%s is left as it is. %s", folder, error)
            finally:
                directory.unlock()
    if thorough:
        _end_those_without_directory(journal, directories, on_end)
    return waiting


def expired(lease_s: float | None = None) -> End:
    length = f" of {lease_s:g} s" if lease_s else ""
    return End(status="abandoned", reason=f"Its lease{length} expired (--lease).", expired=True)


def _is_worth_keeping(
    journal: Journal, directory: EpisodeDirectory, on_end: OnEnd, thorough: bool
) -> bool:
    lease = directory.read_lease()
    if lease is not None and lease.expires is not None and not lease.is_over and not thorough:
        return True
    if lease is None and not journal.has(directory.folder.name):
        return time.time() - directory.folder.stat().st_mtime < NEWBORN_S
    return settle(journal, directory, on_end).end is None


def _end_those_without_directory(journal: Journal, directories: Path, on_end: OnEnd) -> None:
    """An episode whose records have no ending would never reach the lake."""
    for path in journal.files_that_count():
        try:
            # In this order, since an ending is written before its directory is removed.
            has_home, content = (directories / path.stem).exists(), path.read_bytes()
            if not has_home and repair.looks_unfinished(content):
                _end_damaged(journal, path.stem, on_end)
        except FileNotFoundError:
            continue
        except (EnvserverError, OSError) as error:
            logger.warning("%s is left as it is. %s", path, error)


def _end_damaged(journal: Journal, trajectory_id: str, on_end: OnEnd) -> Trajectory:
    trajectory, ending = repair.end_damaged(journal, trajectory_id)
    if ending is not None:
        on_end(ending, trajectory_id)
    return repair.read_if_whole(journal, trajectory_id) or trajectory  # a fork's parent may be lost


def _ending_for(directory: EpisodeDirectory, lease: Lease | None) -> End | None:
    if lease is None and (directory.folder / "lease.json").exists():
        return End(status="error", reason="Its lease is damaged, as after a power cut.")
    if lease is None:
        return End(status="abandoned", reason="The server died, and it had no resume_key.")
    if lease.was_cut_by_a_reboot:
        reason = "The machine went down while it ran, so its files and journal may disagree."
        return End(status="error", reason=reason)
    return expired() if lease.is_over else None


def _interrupted(trajectory: Trajectory) -> Result:
    intent, before = trajectory.steps[-1].intent, trajectory.checkpoint
    observation = failed(action_of(intent), "transport_error", INTERRUPTED)
    submitted = intent.answer is not None
    if submitted:  # it changes nothing, so nothing of it can have been lost
        observation = StepObservation(tool_name=intent.as_written.tool_name, result=SUBMITTED)
    return Result(
        step=intent.step,
        observation=observation,
        seconds=0,
        files_complete=False,
        interrupted=not submitted,
        **before.model_dump(include=set(Checkpoint.model_fields)),
    )
