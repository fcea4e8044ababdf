"""What APPS and the sets that follow it share: cases either feed a program or call a function."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def level_among(row: Row, *difficulties: str) -> int | None:
    word = (optional_text(row, "difficulty") or "").strip().lower()
    return difficulties.index(word) + 1 if word in difficulties else None


def function_in_metadata(row: Row) -> str | None:
    match row.nested("metadata") if "metadata" in row else None:
        case {"func_name": str(name)}:
            return name.strip() or None
    return None
