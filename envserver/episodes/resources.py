"""What the episodes of one process share."""

import asyncio
from dataclasses import dataclass

from envserver.episodes.background import Background
from envserver.episodes.journal import Journal
from envserver.episodes.limits import Limits
from envserver.episodes.sandboxes import Sandboxes


@dataclass(frozen=True)
class Resources:
    limits: Limits
    journal: Journal
    sandboxes: Sandboxes
    graders: asyncio.Semaphore
    """One for each CPU. More verifiers at once would only make each slower."""
    background: Background
