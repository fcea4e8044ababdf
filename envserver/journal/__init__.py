"""Internal. The one record of what happened, on disk.

`Journal` finds episodes, an `EpisodeLog` appends to the file of one, and a `Trajectory` is that
file, read. `docs/journal.md` describes the format.
"""

from envserver.journal.errors import JournalError, UnknownTrajectoryError
from envserver.journal.log import EpisodeLog
from envserver.journal.store import Journal
from envserver.journal.trajectory import Trajectory

__all__ = ["EpisodeLog", "Journal", "JournalError", "Trajectory", "UnknownTrajectoryError"]
