"""Tells apart the rows of different splits and files that have the same id."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envserver.tasks.cells import as_text, fingerprint, is_blank
from envserver.tasks.records import Place, TaskFileError
from envserver.tasks.rows import ID_FIELDS, Row


class Ids:
    """The first row to ask keeps its id. Others get their split, subset or file before it."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._holders: dict[str, str | None] = {}
        """The split of the row that has each id."""
        self._asked: dict[tuple[object, ...], Place] = {}

    def give(self, wanted: str, row: Row) -> str:
        """Raises `TaskFileError` if the id repeats within one split and subset of a file."""
        split, place = row.stated_split, row.record.place
        subset = as_text(row.record.cells.get("subset"))
        first = self._asked.setdefault((wanted, split, subset, place.path), place)
        if first != place:
            raise _repeated(row, wanted, first)
        choices = [wanted]
        if wanted in self._holders:
            folder = self._top.parent if place.path == self._top else self._top
            file = os.path.relpath(place.path, folder)
            other_split = split if split != self._holders[wanted] else None
            starts = (other_split, subset, file, f"{file}/{split}/{subset}")
            choices = [f"{start}/{wanted}" for start in starts if start]
        for choice in choices:
            if choice not in self._holders:
                self._holders[choice] = split
                return choice
        raise row.error("id", f"{wanted!r} is already the id of a row in another file")


def copies_among(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[Row, Row]]:
    """Each row that another file already has, with that row. Each is given with its id.

    A data set often has its splits once more, joined or in another type of file.
    """
    by_id: defaultdict[str, list[Row]] = defaultdict(list)
    for row_id, row in rows:
        by_id[row_id].append(row)
    for alike in (each for each in by_id.values() if len(each) > 1):
        filled = [_filled_columns(row) for row in alike]
        shared = set.intersection(*filled)
        originals: dict[tuple[str, str | None], Row] = {}
        for row, own in zip(alike, filled, strict=True):
            names = shared if shared in filled else own  # a copy may have more columns
            content = _content(row, names)
            original = originals.setdefault((content, row.stated_split), row)
            originals.setdefault((content, None), row)
            if original.record.place.path != row.record.place.path:
                yield row, original


def copies_of_split_rows(rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """Each row with no split that holds all of another file's row with one, whatever their ids.

    Joining splits often numbers the rows anew, or adds a column.
    """
    loose = [row for row in rows if row.stated_split is None]
    known: defaultdict[frozenset[str], dict[str, Row]] = defaultdict(dict)
    for row in rows if len({row.record.place.path for row in rows}) > 1 and loose else ():
        if row.stated_split and (names := frozenset(_filled_columns(row) - {*ID_FIELDS})):
            known[names].setdefault(_content(row, names), row)
    for row in loose:
        filled = _filled_columns(row)
        for names in filter(filled.issuperset, known):
            original = known[names].get(_content(row, names))
            if original and original.record.place.path != row.record.place.path:
                yield row, original
                break


def _content(row: Row, names: Iterable[str]) -> str:
    return fingerprint({name: row.record.cells[name] for name in names})


def _filled_columns(row: Row) -> set[str]:
    return {name for name, cell in row.record.cells.items() if not is_blank(cell)} - {"split"}


def _repeated(row: Row, wanted: str, first: Place) -> TaskFileError:
    if row.id_field or wanted != row.id:
        return row.error(row.id_field or "id", f"{wanted!r} is already the id of row {first.row}")
    return row.error("id", f"is missing, and the row repeats row {first.row}; remove it or add ids")
