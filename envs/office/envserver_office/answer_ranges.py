"""The ranges in a task's `answer_position`, as people type them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from envserver_office.cells import Range

_QUOTES = "'\"\u2018\u2019\u201c\u201d"
_SEPARATOR = re.compile("([,;\n\uff0c\uff1b\u3001])")
_NO_SHEET = re.compile(r"[:\\/?*\[\]]|'!")
_CORNER = r"([A-Z]{1,3})?(\d{1,7})?"
_CORNERS = re.compile(f"{_CORNER}:{_CORNER}")
LAST_ROW, LAST_COLUMN = 2**20, 2**14
_LAST_LETTERS = "XFD"


def addresses_in(text: str) -> list[str]:
    """A separator within a sheet's name is part of it."""
    addresses, address = [], ""
    for piece in _SEPARATOR.split(text + ","):
        if not _SEPARATOR.fullmatch(piece) or _is_within_name(address.strip()):
            address += piece
        elif address.strip():
            addresses.append(address.strip())
            address = ""
    return [*addresses, address.strip(", ")] if address.strip() else addresses


def range_of(address: str) -> Range:
    """Whole columns and rows reach the sheet's edge. Raises ValueError."""
    sheet, _, cells = address.replace("\uff01", "!").rpartition("!")
    cells = re.sub(rf"[\s${_QUOTES}]", "", unicodedata.normalize("NFKC", cells)).upper()
    try:
        if not _NO_SHEET.search(sheet):
            return replace(Range.parse(_with_both_corners(cells)), sheet=sheet)
    except ValueError:
        pass
    raise ValueError(f"{address!r:.60} is no range such as Sheet1!A1:C9")


def is_open(area: Range) -> bool:
    return area.bottom == LAST_ROW or area.right == LAST_COLUMN


def sheets_meant(name: str, titles: Sequence[str]) -> list[str]:
    """The first for no name, and several for a list of names. Raises KeyError."""
    if not _bare(name):
        return [titles[0]]
    known = {_bare(title): title for title in titles} | {each.casefold(): each for each in titles}
    if title := known.get(name.strip("'").casefold()) or known.get(_bare(name)):
        return [title]
    return [known[_bare(each)] for each in _SEPARATOR.split(name)[::2]]


def _bare(name: str) -> str:
    return name.strip().strip(_QUOTES).replace("''", "'").strip().casefold()


def _is_within_name(start: str) -> bool:
    if not start or re.search("[!\uff01:\uff1a]", start):
        return False
    # `'Q1` looks like a cell, and begins `'Q1, Q2'!A1`.
    is_unclosed = start[0] in _QUOTES and start[-1] not in _QUOTES
    return is_unclosed or not re.fullmatch(r"\W*[A-Za-z]{1,3}\$?\d+\W*", start)


def _with_both_corners(cells: str) -> str:
    match corners.groups() if (corners := _CORNERS.fullmatch(cells)) else None:
        case (str(left), top, str(right), None):  # A:B, or A2:B
            return f"{left}{top or 1}:{right}{LAST_ROW}"
        case (None, str(top), None, str(bottom)):
            return f"A{top}:{_LAST_LETTERS}{bottom}"
        case (str(left), str(top), None, str(bottom)):
            return f"{left}{top}:{left}{bottom}"
    return cells
