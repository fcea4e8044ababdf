"""Reads the rows of a CSV file or a workbook, which have a header and perhaps a title above it."""

import contextlib
import csv
import itertools
import logging
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from envserver.tasks.cells import is_blank
from envserver.tasks.records import Location, Record, TaskFileError
from envserver.tasks.splits import split_named

_DELIMITERS = ",;\t|"
_COLUMN_NAME = re.compile(r"\s*([^\W\d][\w .:/%#()-]{0,63})?\s*")
_MOST_TITLE_LINES = 12
_EXCEL_CELL_LIMIT = 32767

logger = logging.getLogger(__name__)


def read_csv(path: Path, pieces: Iterator[str]) -> Iterator[Record]:
    # The default of 128 KiB a cell is less than some test suites.
    csv.field_size_limit(2**31 - 1)
    lines = _lines_of(pieces)
    top = list(itertools.islice(lines, 10 * _MOST_TITLE_LINES))
    skipped = _title_length([_first_rows(top[n:]) for n in range(_MOST_TITLE_LINES)])
    rows = _split_csv(path, top[skipped:], lines, skipped)
    _, header = next(rows, (None, []))
    for location, cells in rows:
        yield _record(location, header, cells)


def read_workbook(path: Path, file: IO[bytes]) -> Iterator[Record]:
    """The rows of all visible sheets. A sheet that is named for a split gives its rows that one."""
    import openpyxl  # here, because it is slow to load

    numbers = itertools.count(1)
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and such that it does not know
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        splits = [split_named(sheet.title) for sheet in book.worksheets]
        for sheet, split in zip(book.worksheets, splits, strict=True):
            if sheet.sheet_state != "visible":
                logger.warning("Skipped, since it is hidden: the sheet %r of %s", sheet.title, path)
                continue
            for record in _read_sheet(path, sheet, numbers):
                if {"validation", "test"} & {*splits} and is_blank(record.cells.get("split")):
                    record.cells["split"] = split
                yield record
    except Exception as error:  # those of zipfile, the XML parser and openpyxl share no other base
        raise TaskFileError(f"{path}: is not a readable .xlsx workbook: {error}") from error


def _read_sheet(path: Path, sheet: Any, numbers: Iterator[int]) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record too few rows
    rows = (_trimmed(map(_cell_value, cells)) for cells in sheet.iter_rows(values_only=True))
    top = list(itertools.islice(rows, 2 * _MOST_TITLE_LINES))
    skipped = _title_length([top[n:] for n in range(_MOST_TITLE_LINES)])
    numbered = enumerate(itertools.chain(top[skipped:], rows), start=skipped + 1)
    filled = ((line, cells) for line, cells in numbered if cells)
    header = list(map(str, next(filled, (0, []))[1]))
    for line, cells in filled:
        location = Location(path, next(numbers), line)
        if any(len(str(cell)) == _EXCEL_CELL_LIMIT for cell in cells):
            problem = f"has a cell that Excel has cut at {_EXCEL_CELL_LIMIT} characters"
            yield Record.broken(location, f"{problem}; save the tasks as JSON Lines")
        else:
            yield _record(location, header, cells)


def _cell_value(value: object) -> object:
    from openpyxl.utils.escape import unescape

    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    return value if isinstance(value, int | float) else str(value or "")


def _record(location: Location, header: Sequence[str], cells: Sequence[object]) -> Record:
    if len(cells) > len(header):
        return Record.broken(
            location,
            f"has {len(cells)} cells, but the header ({', '.join(header):.200}) has "
            f"{len(header)}; name every column, and in CSV put double quotes around any cell that "
            "holds the delimiter",
        )
    size = sum(len(str(cell)) for cell in cells)
    return Record.from_cells(location, itertools.zip_longest(header, cells, fillvalue=""), size)


def _title_length(tables: Sequence[Sequence[Sequence[object]]]) -> int:
    """The number of lines above the header. `tables` has the first rows from each line on.

    A header has only names, and it and most rows below it are wider than any line of a title.
    """
    length = widest = 0
    for number, (first, *rest) in enumerate(filter(None, tables)):
        widths = [len(cells) for cells in rest if cells] or [0]
        has_only_names = all(_COLUMN_NAME.fullmatch(str(cell)) for cell in first)
        if has_only_names and 0 < widest < min(len(first), statistics.median_high(widths)):
            length = number
        if any("\n" in str(cell) for cell in first):  # the next lines are inside a cell
            break
        widest = max(widest, len(first))
    return length


def _first_rows(lines: Sequence[str]) -> list[list[str]]:
    with contextlib.suppress(csv.Error):
        reader = csv.reader(lines, **_dialect_of(lines))
        return list(map(_trimmed, itertools.islice(reader, _MOST_TITLE_LINES)))
    return [[]]


def _dialect_of(lines: Sequence[str]) -> dict[str, Any]:
    # csv.Sniffer is misled by the code in the cells, so only the header decides.
    header = next((line.lstrip() for line in lines if line.strip()), "")
    delimiter = max(_DELIMITERS, key=header.count)
    # Leading spaces are indentation, unless the header shows that they are padding.
    return {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in header}


def _split_csv(
    path: Path, top: Sequence[str], rest: Iterator[str], skipped: int
) -> Iterator[tuple[Location, list[str]]]:
    """The header and then each row that is not blank, without its trailing empty cells."""
    reader = csv.reader(itertools.chain(top, rest), strict=True, **_dialect_of(top))
    row, line = 0, skipped + 1
    try:
        for cells in map(_trimmed, reader):
            is_excel_delimiter_hint = line == 1 and cells == ["sep="]
            if cells and not is_excel_delimiter_hint:
                yield Location(path, row, line), cells
                row += 1
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        where = Location(path, row, line) if row else f"{path}, header"
        raise TaskFileError(
            f"{where}: is not valid CSV ({error}); close each quoted cell, and double the "
            "quotes inside it"
        ) from error


def _trimmed(cells: Iterable[Any]) -> list[Any]:
    kept = list(cells)
    while kept and is_blank(kept[-1]):
        kept.pop()
    return kept


def _lines_of(pieces: Iterator[str]) -> Iterator[str]:
    unfinished: list[str] = []
    for piece in pieces:
        *lines, rest = piece.split("\n")
        for line in lines:
            yield "".join([*unfinished, line, "\n"])
            unfinished.clear()
        unfinished.append(rest)
    yield "".join(unfinished)
