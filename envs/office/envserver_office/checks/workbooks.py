"""Checks of workbooks. Every value is computed anew, so no stored result is believed."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envserver_office.cells import Place, Range, position_of
from envserver_office.checks.base import Check, NotMetError, Outcome, as_stored, require
from envserver_office.checks.values import SECOND
from envserver_office.files import Book, Rows, Value

Expected = Mapping[str, Any]
"""For each range, its values row by row."""


@dataclass(frozen=True)
class Case:
    """A workbook, and what some of its cells should come to."""

    book: Book
    expected: Expected

    def wanted(self) -> dict[Place, Value]:
        return {
            place: value
            for address, values in self.expected.items()
            for place, value in zip(Range.parse(address).places(), values, strict=True)
        }


@dataclass(frozen=True)
class Cells(Check):
    """With `others`, the cells must also follow when the inputs change to those of each."""

    path: str
    case: Case
    others: Sequence[Case] = ()

    async def judge(self, outcome: Outcome) -> None:
        wanted = self.case.wanted()
        reruns = [self._inputs_of(other, wanted) for other in self.others]
        book = await outcome.workbook(self.path, list(wanted), reruns)
        for place, value in wanted.items():
            require(agrees(book[place].value, value), f"{name_in(self.path, place)} is wrong.")
        for other, results in zip(self.others, book.reruns, strict=True):
            for place, value in other.wanted().items():
                problem = f"{name_in(self.path, place)} does not follow when the inputs change."
                require(agrees(results[place], value), problem)

    def permits(self, outcome: Outcome) -> Collection[str]:
        return [name_in(self.path, place) for place in self.case.wanted()]

    @staticmethod
    def _inputs_of(case: Case, outputs: Collection[Place]) -> dict[Place, Value]:
        cells = case.book.cells().items()
        return {p: v for p, v in cells if p not in outputs and not str(v).startswith("=")}


@dataclass(frozen=True)
class Table(Check):
    """A whole sheet, from A1."""

    path: str
    sheet: str
    rows: Rows
    in_order: bool = True

    async def judge(self, outcome: Outcome) -> None:
        book = await outcome.workbook(self.path)
        require(self.sheet in book.sheets, f"{self.path} has no sheet {self.sheet}.")
        dated = {n for n, value in enumerate(self.rows[-1], 1) if isinstance(value, datetime.date)}
        found: dict[int, dict[int, object]] = {}
        for (sheet, name), cell in book.cells.items():
            if sheet == self.sheet and cell.value not in (None, ""):
                row, column = position_of(name)
                found.setdefault(row, {})[column] = _comparable(cell.value, column in dated)
        rows = [tuple(found[row].items()) for row in sorted(found)]
        header, *wanted = [
            tuple((n, _comparable(value, n in dated)) for n, value in enumerate(row, 1))
            for row in self.rows
        ]
        require(rows[:1] == [header], f"The first row of {self.sheet} is not the header asked for.")
        require(Counter(rows[1:]) == Counter(wanted), f"The rows of {self.sheet} are wrong.")
        require(
            rows[1:] == wanted or not self.in_order, f"The rows of {self.sheet} are out of order."
        )


@dataclass(frozen=True)
class Look(Check):
    path: str
    address: str
    bold: bool | None = None
    number_format: str = ""
    """A pattern, so that any format that shows the same passes."""

    async def judge(self, outcome: Outcome) -> None:
        book = await outcome.workbook(self.path)
        for place in Range.parse(self.address).places():
            cell = book[place]
            if self.bold not in (None, cell.is_bold) or not re.search(
                self.number_format, cell.number_format
            ):
                raise NotMetError(f"{name_in(self.path, place)} is not formatted as asked.")


def name_in(path: str, place: Place) -> str:
    return f"{place[0]}!{place[1]} of {path}"


def agrees(found: Value, wanted: Value) -> bool:
    """An amount may be rounded to cents, and a ratio to four places."""
    if isinstance(found, bool) or isinstance(wanted, bool):
        return found is wanted
    stored = as_stored(wanted)
    if not isinstance(stored, int | float):
        return found in (None, "") if wanted in (None, "") else found == wanted
    tolerance = 0.0051 if abs(stored) >= 5 or stored == 0 else 0.000051
    if isinstance(wanted, datetime.date):
        tolerance = SECOND / 2
    return isinstance(found, int | float) and abs(found - stored) <= tolerance


def _comparable(value: Value, is_date: bool) -> object:
    value = as_stored(value)
    if isinstance(value, bool):  # which Python takes for 0 or 1
        return (value,)
    return round(value, 5 if is_date else 2) if isinstance(value, float) else value
