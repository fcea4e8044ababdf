"""The one record of what happened, on disk. `docs/journal.md` describes the format."""

from envserver.episodes.journal.errors import JournalError
from envserver.episodes.journal.store import EpisodeLog, Journal
from envserver.episodes.journal.trajectory import Trajectory

__all__ = ["EpisodeLog", "Journal", "JournalError", "Trajectory"]
