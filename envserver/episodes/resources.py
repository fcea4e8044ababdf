"""What the episodes of one process share."""

from dataclasses import dataclass

from envserver.episodes.background import Background
from envserver.episodes.graders import Graders
from envserver.episodes.journal import Journal
from envserver.episodes.limits import Limits
from envserver.episodes.sandboxes import Sandboxes


@dataclass(frozen=True)
class Resources:
    limits: Limits
    journal: Journal
    sandboxes: Sandboxes
    graders: Graders
    background: Background
