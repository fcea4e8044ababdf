"""Tells apart the rows of different splits and files that have the same id."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from envserver.tasks.cells import as_text, fingerprint, is_blank
from envserver.tasks.records import TaskFileError
from envserver.tasks.rows import ID_FIELDS, Row


class IdAllocator:
    """The first row to ask keeps its id. Others get their split, subset or file before it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._split_by_id: dict[str, str | None] = {}
        """The split of the row that has each id."""
        self._first_rows: defaultdict[object, dict[str, int | None]] = defaultdict(dict)

    def allocate(self, wanted: str, row: Row) -> str:
        """Raises `TaskFileError` if the id repeats within one split and subset of a file."""
        split, location = row.stated_split, row.record.location
        subset = as_text(row.record.cells.get("subset"))
        first = self._first_rows[split, subset, location.path].setdefault(wanted, location.row)
        if first != location.row:
            raise _repeated(row, wanted, first)
        choices = [wanted]
        if wanted in self._split_by_id:
            folder = self._root.parent if location.path == self._root else self._root
            file = os.path.relpath(location.path, folder)
            other_split = split if split != self._split_by_id[wanted] else None
            starts = (other_split, subset, file, f"{file}/{split}/{subset}")
            choices = [f"{start}/{wanted}" for start in starts if start]
        for choice in choices:
            if choice not in self._split_by_id:
                self._split_by_id[choice] = split
                return choice
        raise row.error("id", f"{wanted!r} is already the id of a row in another file")


def id_precedence(row: Row) -> int:
    """Training rows keep their ids, so that adding another split changes none of them."""
    return {"train": 0, None: 2}.get(row.stated_split, 1)


def duplicates_among(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[Row, Path]]:
    """Each row that another file already has, with that file. Each is given with its id.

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
            if original.record.location.path != row.record.location.path:
                yield row, original.record.location.path


def duplicates_of_split_rows(
    with_split: Iterable[Row], unsplit: Iterable[Row]
) -> Iterator[tuple[Row, Path]]:
    """Each row with no split that holds all of another file's row with one, whatever their ids.

    Joining splits often numbers the rows anew, or adds a column.
    """
    known: defaultdict[frozenset[str], dict[str, Path]] = defaultdict(dict)
    for row in with_split:
        if names := frozenset(_filled_columns(row) - {*ID_FIELDS}):
            known[names].setdefault(_content(row, names), row.record.location.path)
    for row in unsplit if known else ():
        filled = _filled_columns(row)
        for names in filter(filled.issuperset, known):
            original = known[names].get(_content(row, names))
            if original and original != row.record.location.path:
                yield row, original
                break


def _content(row: Row, names: Iterable[str]) -> str:
    return fingerprint({name: row.record.cells[name] for name in names})


def _filled_columns(row: Row) -> set[str]:
    return {name for name, cell in row.record.cells.items() if not is_blank(cell)} - {"split"}


def _repeated(row: Row, wanted: str, first: int | None) -> TaskFileError:
    if row.id_field or wanted != row.id:
        return row.error(row.id_field or "id", f"{wanted!r} is already the id of row {first}")
    return row.error("id", f"is missing, and the row repeats row {first}; remove it or add ids")
