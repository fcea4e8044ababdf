"""What grading needs to know of a workbook, as plain values."""

import datetime
from typing import Any

import openpyxl
from openpyxl.utils.datetime import WINDOWS_EPOCH, to_excel

from .books import cells_of, load_book, name_of, written_in
from .engine import Computed, unknown_functions
from .opening import opened, start_clock
from .saving import saved_with_results

Place = tuple[str, int, int]


def workbook_facts(
    content: bytes,
    watched: list[Place],
    reruns: list[list[tuple[str, int, int, Any]]],
    trusts_stored_results: bool,
) -> dict[str, object]:
    """Each rerun changes some inputs, and gives the watched cells' values then."""
    book = load_book(content)
    if book.epoch == WINDOWS_EPOCH:
        computed = Computed(content, book)
    else:  # the engine, like `_plain`, counts days from 1900
        book.epoch = WINDOWS_EPOCH
        _, computed = saved_with_results(book)
    stored = None
    if trusts_stored_results:
        stored = opened(content, "xlsx", lambda file: openpyxl.load_workbook(file, data_only=True))
    sheets = {sheet.title: _cells(sheet, computed, stored) for sheet in book.worksheets}
    results = []
    for inputs in reruns:
        start_clock()  # what the tools could compute must not run out of time here
        computed.change([(*place, _plain(value)) for *place, value in inputs])  # type: ignore[misc]
        results.append([computed.value(*p) if p[0] in sheets else None for p in watched])
    every_cell = (cell for sheet in book.worksheets for cell in cells_of(sheet).values())
    return {"sheets": sheets, "reruns": results, "unknown": unknown_functions(every_cell)}


def _cells(sheet: Any, computed: Computed, stored: Any) -> dict[str, list[object]]:
    """What is written, the value, the number format, and whether it is bold."""
    facts: dict[str, list[object]] = {}
    for row, column in sorted(computed.filled(sheet)):
        cell = sheet.cell(row, column)
        value = _plain(stored[sheet.title].cell(row, column).value) if stored else None
        if value is None:
            value = computed.value(sheet.title, row, column)
        written = _plain(written_in(cell))
        facts[name_of(row, column)] = [written, value, cell.number_format, bool(cell.font.bold)]
    return facts


def _plain(value: Any) -> Any:
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return float(to_excel(value)) if is_time else value
