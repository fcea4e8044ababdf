"""What APPS and the sets that follow it share: cases either feed a program or call a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver import Row
from envserver_coding.rows import optional_text

# Their graders set no limit.
MEMORY_MB = 512


@dataclass(frozen=True)
class Published:
    statement: str
    statement_field: str
    tests: object
    """In any of the shapes that these sets have."""
    tests_field: str
    time_limit_s: float
    """For each case."""
    memory_mb: int = MEMORY_MB
    starter: str = ""
    function: str | None = None
    """Its name, where the cases do not give it."""
    solutions: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Other fields of the task."""


def id_from(row: Row, column: str) -> dict[str, str]:
    """The task's setting, unless the row has an id of the usual kind."""
    return {"id": row.text(column).strip()} if row.id_field is None and column in row else {}


def level_among(row: Row, *difficulties: str) -> dict[str, int]:
    """The task's setting, unless the row has a level of its own."""
    word = (optional_text(row, "difficulty") or "").strip().lower()
    is_known = word in difficulties and "level" not in row
    return {"level": difficulties.index(word) + 1} if is_known else {}


def function_in_metadata(row: Row) -> str | None:
    match row.nested("metadata") if "metadata" in row else None:
        case {"func_name": str(name)}:
            return name.strip() or None
    return None
