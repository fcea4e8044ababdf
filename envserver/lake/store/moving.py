"""Moves finished episodes from the journal to the lake. It can be stopped at any point."""

import contextlib
import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envserver.journal import Journal, JournalError
from envserver.journal.blobs import digests_in
from envserver.journal.errors import DamagedJournalError
from envserver.journal.lineage import needed_by_forks
from envserver.lake.store.files import Store, blob_path
from envserver.lake.store.rows import Rows
from envserver.lake.store.segments import Segment
from envserver.lake.store.waiting import Waiting, read_waiting
from envserver.lake.store.writing import write_segment

EPISODES_A_SEGMENT = 20_000
UPLOADS_AT_ONCE = 16
# An episode that has been silent for longer is not in the middle of a step.
LONGEST_STEP_S = 24 * 3600

logger = logging.getLogger(__name__)


def move(journal: Journal, store: Store, scratch: Path, quiet_s: float | None = None) -> int:
    """Gives how many it moved.

    It leaves what forks need, which another machine could not know and might prune. With `quiet_s`
    it also leaves what was written within that time.
    """
    needed = needed_by_forks(journal, also_ended=quiet_s is not None)
    files = [path for path in journal.files_that_count() if path.stem not in needed]
    if quiet_s is not None:
        files = [path for path in files if _written(path) < time.time() - quiet_s]
    moved = 0
    for _, of_one_day in itertools.groupby(files, lambda path: path.stem[:8]):
        while batch := list(itertools.islice(of_one_day, EPISODES_A_SEGMENT)):
            moved += _move_batch(journal, store, scratch, batch)
    _drop_moved_blobs(journal, store)
    return moved


def _move_batch(journal: Journal, store: Store, scratch: Path, files: list[Path]) -> int:
    sizes: dict[str, int] = {}

    def finished() -> Iterator[Rows]:
        digests = set()
        for waiting in _readable(journal, files):
            if waiting.rows is not None:
                digests |= digests_in(waiting.rows.records)
                yield waiting.rows
            if waiting.rows is not None or waiting.is_orphan:
                sizes[waiting.trajectory_id] = waiting.size
        # Here, so that they are in the lake before the segment that names them.
        _publish_blobs(journal, store, digests)

    segment = Segment.named_for(files[0].stem, files[-1].stem)
    count = write_segment(store, scratch, segment, finished())
    for trajectory_id, size in sizes.items():
        journal.log_of(trajectory_id).remove_unless_amended(size)
    return count


def _readable(journal: Journal, files: Iterable[Path]) -> Iterator[Waiting]:
    for path in files:
        try:
            yield read_waiting(journal, path)
        except FileNotFoundError:
            continue
        except JournalError as error:
            logger.warning("%s It stays in the journal.", error)


def _publish_blobs(journal: Journal, store: Store, digests: set[str]) -> None:
    def publish(digest: str) -> None:
        source, path = journal.blobs.path_of(digest), blob_path(digest)
        try:
            content = journal.blobs.read_here(digest)
        except DamagedJournalError as error:
            if source.exists():
                logger.warning("%s It is deleted.", error)
                source.unlink(missing_ok=True)
            return
        if store.is_local and store.written_at(path) and store.read(path) != content:
            store.delete(path)
        # Also if the lake has it, which renews it: another machine may be about to prune it.
        store.publish(source, path)
        store.flush(path)

    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        list(pool.map(publish, digests))


def _drop_moved_blobs(journal: Journal, store: Store) -> None:
    """A blob is written before the record that names it, so a recent one may be in use."""
    now = time.time()
    named, unused_before = set(), now
    for path in journal.files():
        with contextlib.suppress(FileNotFoundError):
            written, records = path.stat().st_mtime, path.read_bytes()
            named |= digests_in(records)
            if b'"record":"end"' not in records and written > now - LONGEST_STEP_S:
                unused_before = min(unused_before, written)

    def drop(path: Path) -> None:
        if _written(path) < unused_before and store.written_at(blob_path(path.name)):
            path.unlink(missing_ok=True)

    unnamed = (path for path in journal.blobs.folder.glob("*/[!.]*") if path.name not in named)
    with ThreadPoolExecutor(1 if store.is_local else UPLOADS_AT_ONCE) as pool:
        list(pool.map(drop, unnamed))


def _written(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return time.time()
