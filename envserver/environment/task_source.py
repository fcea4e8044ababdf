"""A user's file of tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, eq=False)
class TaskSource:
    path: Path
    columns: Mapping[str, str] = field(default_factory=dict)
    holdout: float = 0.0
