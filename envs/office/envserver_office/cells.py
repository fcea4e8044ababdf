"""Addresses of cells, such as `Loan!B2`."""

import re
from dataclasses import dataclass
from typing import Self

_RANGE = re.compile(r"\$?([A-Z]{1,3})\$?([1-9]\d{0,6})(?::\$?([A-Z]{1,3})\$?([1-9]\d{0,6}))?")
Place = tuple[str, str]
"""A sheet's title, and a cell's name."""


def name_of(row: int, column: int) -> str:
    letters = ""
    while column:
        column, last = divmod(column - 1, 26)
        letters = chr(ord("A") + last) + letters
    return f"{letters}{row}"


@dataclass(frozen=True)
class Range:
    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, address: str) -> Self:
        """Raises ValueError."""
        sheet, _, cells = address.rpartition("!")
        if not (found := _RANGE.fullmatch(cells.strip(" '").upper())):
            raise ValueError(f"{address!r:.60} is no range such as Sheet1!A1:C9")
        left, top, right, bottom = found.groups()
        rows = sorted((int(top), int(bottom or top)))
        columns = sorted((_column(left), _column(right or left)))
        return cls(
            sheet.strip().strip("'").replace("''", "'"), rows[0], columns[0], rows[1], columns[1]
        )

    @property
    def size(self) -> int:
        return (self.bottom - self.top + 1) * (self.right - self.left + 1)

    def __contains__(self, place: Place) -> bool:
        row, column = position_of(place[1])
        is_within = self.top <= row <= self.bottom and self.left <= column <= self.right
        return place[0] == self.sheet and is_within

    def places(self) -> list[Place]:
        rows, columns = range(self.top, self.bottom + 1), range(self.left, self.right + 1)
        return [(self.sheet, name_of(row, column)) for row in rows for column in columns]


def position_of(cell: str) -> tuple[int, int]:
    found = Range.parse(cell)
    return found.top, found.left


def _column(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
