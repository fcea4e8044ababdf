"""What a format is, and what the formats' readers share."""

import contextlib
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver import Row
from envserver_coding.functions.snippet import Snippet


@dataclass(frozen=True)
class Problem:
    """The parts of a task that each format keeps in its own way."""

    statement: str
    starter: str
    entry_points: Sequence[str]
    setup: str
    tests: str
    solution: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Other fields of the task."""


@dataclass(frozen=True)
class Format:
    name: str
    needs: tuple[str, ...]
    read: Callable[[Row], Problem]
    often_has: tuple[str, ...] = ()
    is_marked: Callable[[Row], bool] = lambda row: True
    """Tells it from a format with the same fields."""

    def fits(self, row: Row) -> bool:
        return not self.missing_from(row) and self.is_marked(row)

    def missing_from(self, row: Row) -> list[str]:
        return [field for field in self.needs if field not in row]

    def likeness_to(self, row: Row) -> int:
        return sum(field in row for field in self.needs + self.often_has)


def function_name(row: Row, text: str) -> str:
    name = text.strip()
    if not name.isidentifier() or keyword.iskeyword(name):
        raise row.error("entry_point", f"expected the name of a function, found {name!r:.60}")
    return name


def python(row: Row, field: str, source: str, hint: str = "") -> Snippet:
    try:
        return Snippet(source)
    except SyntaxError as error:
        at = f" in {error.text.strip()!r:.80}" if error.text else ""
        message = f"is not valid Python: {error.msg}{at}"
        raise row.error(field, f"{message}; {hint}" if hint else message) from error


def python_lines(row: Row, field: str) -> Snippet:
    """A field that holds Python as one text or a list of them. Empty if the row lacks it."""
    return python(row, field, join(row.texts(field)) if field in row else "")


def parse_unfinished(source: str) -> Snippet | None:
    """Parse starter code, which may end in a `def` line with no body."""
    for candidate in (source, f"{source.rstrip()}\n    pass\n"):
        with contextlib.suppress(SyntaxError):
            return Snippet(candidate)
    return None


def join(parts: Sequence[str]) -> str:
    return "\n".join(part for part in parts if part.strip())
