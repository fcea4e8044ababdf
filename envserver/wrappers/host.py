"""Where a wrapped environment is looked at before it is served."""

from dataclasses import dataclass, field
from pathlib import Path

from envserver.episodes.limits import Limits


@dataclass(frozen=True)
class Host:
    """The settings of the server to be, so that no sandbox is weaker than the user has asked."""

    data: Path
    backend: str = "auto"
    image: str | None = None
    images: Path | None = None
    limits: Limits = field(default_factory=Limits)
