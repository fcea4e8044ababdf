"""Typed cells of a file. Where a cell could be read in two ways, the rest of the file decides."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from envserver import Row, TaskFileError, TaskSource
from envserver_mlops.traces.spellings import POINT, as_elapsed_minutes, as_moments, as_numbers

T = TypeVar("T")
Columns = Mapping[str, Sequence[str]]
"""For each field, the other names that its column may have."""
Time = float | datetime

_TEXT_FIELDS = ("job", "node", "kind")


class Table:
    """Every error names the file, the row and the column."""

    def __init__(self, source: TaskSource, columns: Columns) -> None:
        self.path = Path(source.path)
        self.rows = source.load(_unparsed)
        for problem in source.left_out.values():  # without a job, it would be another trace
            raise TaskFileError(problem)
        present = {_bare(name): name for row in self.rows for name in row.fields}
        self._columns = {
            field: present[found[0]]
            for field, others in columns.items()
            if (found := [name for name in map(_bare, (field, *others)) if name in present])
        }
        self._present = list(present.values())
        self.unused = [name for name in self._present if name not in self._columns.values()]

    def __contains__(self, field: str) -> bool:
        return field in self._columns

    def has(self, row: Row, field: str) -> bool:
        return field in self and self._columns[field] in row

    def error(self, row: Row, field: str, message: str) -> Exception:
        return row.error(self._columns.get(field, field), message)

    def text(self, row: Row, field: str) -> str:
        if field not in self:
            listed = f"those with values are {', '.join(self._present):.300}"
            raise self.error(row, field, f"no column has this name and a value; {listed}")
        return row.text(self._columns[field]).strip()

    def number(self, row: Row, field: str, least: float = 0, default: float | None = None) -> float:
        if default is not None and not self.has(row, field):
            return default
        text = self.text(row, field)
        if not (numbers := as_numbers(text)):
            raise self.error(row, field, f"expected a number such as 2 or 2.5, found {text!r:.60}")
        fix = "to settle it, write one number in the file with two decimals"
        number = self._settled(row, field, numbers, self._number_conventions, fix)
        return self._within(row, field, number, least)

    def minutes(self, row: Row, field: str, least: float) -> float:
        text = self.text(row, field)
        if (elapsed := as_elapsed_minutes(text)) is not None:
            return self._within(row, field, elapsed, least)
        if not as_numbers(text):
            raise self.error(row, field, f"expected minutes or H:MM:SS, found {text!r:.60}")
        return self.number(row, field, least)

    def time(self, row: Row, field: str) -> Time:
        text = self.text(row, field)
        if as_numbers(text):
            return self.number(row, field)
        if not (moments := as_moments(text)):
            expected = "minutes, or a date and time such as 2026-03-31 14:05"
            raise self.error(row, field, f"expected {expected}, found {text!r:.60}")
        fix = "write the dates with the year first"
        return self._settled(row, field, moments, self._date_conventions, fix)

    def _within(self, row: Row, field: str, number: float, least: float) -> float:
        # The simulator counts thousandths in floats, which are exact only so far.
        if not least <= number < 1e12:
            limit = f"at least {least:g}" if number < least else "less than 1e12"
            raise self.error(row, field, f"must be {limit}, found {self.text(row, field)!r:.60}")
        return number

    def _settled(
        self, row: Row, field: str, readings: Mapping[str, T], conventions: set[str], fix: str
    ) -> T:
        meanings = set(readings.values())
        if len(meanings) == 1:
            return meanings.pop()
        if len(conventions) == 1:
            return readings[next(iter(conventions))]
        either = " or ".join(f"{value} ({convention})" for convention, value in readings.items())
        raise self.error(row, field, f"{self.text(row, field)!r} could be {either}; {fix}")

    @cached_property
    def _number_conventions(self) -> set[str]:
        if shown := self._conventions_shown(as_numbers):
            return shown
        # A program's plain 1.250 is a decimal. A spreadsheet that groups with points separates
        # its cells with something other than commas.
        has_commas = any("," in text for text in self._values() if as_numbers(text))
        with self.path.open("rb") as file:
            is_localised = re.search(rb"^[^,]*[;\t]", file.readline(200)) is not None
        is_text = self.path.suffix.lower() in (".csv", ".tsv")
        return set() if has_commas or (is_text and is_localised) else {POINT}

    @cached_property
    def _date_conventions(self) -> set[str]:
        return self._conventions_shown(as_moments)

    def _conventions_shown(self, read: Callable[[str], Mapping[str, object]]) -> set[str]:
        """Those of the cells that can be read in one way only."""
        readings = map(read, self._values())
        return {convention for each in readings if len(each) == 1 for convention in each}

    def _values(self) -> Iterable[str]:
        fields = [field for field in self._columns if field not in _TEXT_FIELDS]
        return {self.text(row, each) for row in self.rows for each in fields if self.has(row, each)}


def _unparsed(row: Row) -> Row:
    return row


def _bare(name: str) -> str:
    """`Memory (GB)` and `memory_gb` are one name."""
    return re.sub(r"[\W_]", "", name)
