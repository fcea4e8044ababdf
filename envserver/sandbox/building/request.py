"""What is to be built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envserver.sandbox.images.staging import DEFAULT_MAX_MB


@dataclass(frozen=True)
class Build:
    folder: Path
    dockerfile: Path
    name: str
    arguments: Mapping[str, str] = field(default_factory=dict)
    allowed_hosts: tuple[str, ...] = ("*",)
    """What its steps may reach. Under Docker this holds only if it is not trusted."""
    is_trusted: bool = True
    """Whether the user asked for it, and not a task."""
    max_mb: int = DEFAULT_MAX_MB
    report: Callable[[str], None] = lambda _: None
    """Is given each line of progress."""
    passed_over: tuple[str, ...] = ()
    """Instructions that our own builder leaves out, where it would refuse them."""
