"""Makes a task's starting files from their descriptions."""

import datetime
from collections.abc import Callable
from typing import Any

import docx
import openpyxl
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from . import decks
from .books import area_of
from .opening import saved
from .saving import saved_with_results

HEADER_FILL = PatternFill("solid", fgColor="1F4E78")
HEADER_FONT = Font(name="Calibri", size=11, bold=True, color="FFFFFF")

# Not today, or the same seed would give files of different sizes.
MADE_ON = datetime.datetime(2025, 10, 1)


def build(files: dict[str, dict[str, Any]]) -> dict[str, bytes]:
    makers: dict[str, Callable[[Any], bytes]] = {
        "sheets": _workbook,
        "paragraphs": _document,
        "slides": _deck,
    }
    return {
        name: makers[kind](parts) for name, file in files.items() for kind, parts in file.items()
    }


def _workbook(sheets: dict[str, Any]) -> bytes:
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.properties.created = book.properties.modified = MADE_ON
    for title, described in sheets.items():
        sheet = book.create_sheet(title)
        for row in described["rows"]:
            sheet.append(row)
        _fit_columns(sheet, described["rows"])
        for cells, number_format in described["formats"].items():
            for place in area_of(book, f"'{title}'!{cells}").places():
                sheet.cell(*place).number_format = number_format
        if described["has_header"]:
            _dress_header(sheet, described["rows"])
    return saved_with_results(book)[0]


def _fit_columns(sheet: Any, rows: list[list[Any]]) -> None:
    for column in range(1, sheet.max_column + 1):
        values = [row[column - 1] for row in rows if len(row) >= column]
        texts = [each for each in values if isinstance(each, str) and not each.startswith("=")]
        width = min(max(map(len, texts), default=0) + 3, 40)
        sheet.column_dimensions[get_column_letter(column)].width = max(width, 13)
    sheet.page_setup.fitToHeight, sheet.sheet_properties.pageSetUpPr.fitToPage = 0, True


def _dress_header(sheet: Any, rows: list[list[Any]]) -> None:
    for cell in sheet[1]:
        if cell.value is not None:
            cell.fill, cell.font = HEADER_FILL, HEADER_FONT
            below = [row[cell.column - 1] for row in rows[1:2] if len(row) >= cell.column]
            heads_text = below and isinstance(below[0], str) and not below[0].startswith("=")
            cell.alignment = Alignment(horizontal="left" if heads_text else "right")
    sheet.freeze_panes = "A2"


def _document(paragraphs: list[tuple[str, str]]) -> bytes:
    document = docx.Document()
    document.core_properties.created = MADE_ON
    for style, text in paragraphs:
        paragraph = document.add_paragraph(style=None if style == "Normal" else style)
        # As in files that people have edited, a run may end in the middle of a word.
        for start in range(0, len(text), 37):
            paragraph.add_run(text[start : start + 37])
    return saved(document)


def _deck(slides: list[dict[str, Any]]) -> bytes:
    content = None
    for slide in slides:
        content, _ = decks.add_slide(content, **slide)
    assert content is not None
    return content
