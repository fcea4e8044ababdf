"""Deletes episodes, and then the blobs that nothing names. It can be stopped at any point."""

import contextlib
import logging
import os
import time
from collections.abc import Set

from envserver.journal import Journal
from envserver.journal.blobs import digests_in
from envserver.lake.errors import DamagedFileError
from envserver.lake.store.compaction import Compactor
from envserver.lake.store.files import Store, blob_path
from envserver.lake.store.parquet import ParquetFile
from envserver.lake.store.segments import Segment

logger = logging.getLogger(__name__)


def delete_episodes(store: Store, compactor: Compactor, doomed: Set[str]) -> None:
    """The newest go first, so that a fork seldom outlives its parent."""
    days = {trajectory_id[:8] for trajectory_id in doomed}
    for day in days:  # or a stop could leave an older revision of one, which may no longer match
        compactor.merge_repeats(day)
    for segment in reversed(store.segments()):
        if segment.day not in days:
            continue
        try:
            ids = set(ParquetFile(store, segment, "records").column("trajectory_id"))
        except (DamagedFileError, FileNotFoundError):
            ids = _ids_in_table(store, segment)
        if ids and ids <= doomed:
            store.delete_segment(segment)
        elif not doomed.isdisjoint(ids):
            compactor.rewrite([segment], doomed)


def delete_unnamed_blobs(journal: Journal, store: Store) -> int:
    """Gives the bytes that it freed."""
    old_before = time.time() - store.grace_s
    blobs = store.list_folder("blobs")
    unnamed = {os.path.basename(path): info.size for path, info in blobs.items()}
    for path in journal.files():
        with contextlib.suppress(FileNotFoundError):
            for digest in digests_in(path.read_bytes()):
                unnamed.pop(digest, None)
    try:
        for segment in store.segments():
            for digests in ParquetFile(store, segment, "records").column("blobs"):
                for digest in digests:
                    unnamed.pop(digest, None)
    except (DamagedFileError, FileNotFoundError) as error:
        logger.warning("No blob is deleted, since some records cannot be read. %s", error)
        return 0
    freed = 0
    for digest, size in unnamed.items():
        # Asked again, since a writer renews a blob before it names it.
        if (store.written_at(blob_path(digest)) or old_before) < old_before:
            store.delete(blob_path(digest))
            freed += size
    return freed


def _ids_in_table(store: Store, segment: Segment) -> set[str]:
    """So that a segment whose records are damaged goes once all its episodes are due."""
    with contextlib.suppress(DamagedFileError, FileNotFoundError):
        return set(ParquetFile(store, segment, "episodes").column("trajectory_id"))
    return set()
