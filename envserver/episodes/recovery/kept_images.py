"""The images that a data folder's open episodes and snapshots still need."""

import contextlib
from pathlib import Path

from envserver.episodes.recovery.snapshots import origins_in
from envserver.journal import JournalError
from envserver.lake.location import open_journal


def kept_images(data: Path) -> set[str]:
    """Their digests."""
    trajectory_ids = {directory.name for directory in (data / "episodes").iterdir()}
    trajectory_ids |= {origin.trajectory_id for origin in origins_in(data / "snapshots")}
    digests, journal = set(), open_journal(data)
    for trajectory_id in trajectory_ids:
        with contextlib.suppress(JournalError):  # then it cannot go on anyway
            start = journal.read(trajectory_id).start
            digests |= {start.image and start.image_digest, start.packages}
    return set(filter(None, digests))
