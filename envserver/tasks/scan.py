"""The one pass over a large source that fills its index, and parses only a sample of its rows.

It gives the ids, splits and levels that `RowParser` would. A task's are taken to be its row's, with
the id from the column that the first task took it from. The sample tests that for each shape of
row, and where it does not hold, every row is parsed.
"""

import hashlib
import os
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from envserver.tasks.formats import FormatParser
from envserver.tasks.ids import (
    IdAllocator,
    duplicates_among,
    duplicates_of_split_rows,
    id_precedence,
)
from envserver.tasks.parsing import Results, given_split, identify, notes_on, parse_row
from envserver.tasks.records import Record, TaskFileError
from envserver.tasks.rows import ColumnSurvey, Row
from envserver.tasks.stored import SCHEMA, Labels, StoredRows, content_of, reason_of

# Of each shape, rows are parsed until so many have given a task or none, and then one in so many.
SAMPLED_TASKS, SAMPLED_FAILURES, STRIDE = 10, 200, 500
# Of the rows that may only have lacked a file beside them, so many are tried at each start.
RETRIED = 50
_MOST_SHAPES = 500
_MAX_LEVEL = 2**31


class NotIndexableError(Exception):
    """The parser gives something other than tasks, or another task each time."""


@dataclass
class _Shape:
    """The rows that have the same format, columns and split."""

    number: int
    needs_parsing: bool
    rows: int = 0
    tasks: int = 0
    failures: int = 0
    first_reason: str = ""
    id_field: str | None = None
    """Where its parser finds ids, if not in `Row.id`."""

    def is_due(self) -> bool:
        is_young = self.tasks < SAMPLED_TASKS and self.failures < SAMPLED_FAILURES
        return self.needs_parsing or is_young or self.rows % STRIDE == 0


class _Entry(NamedTuple):
    row_id: str | None = None
    shape: int | None = None
    is_parsed: bool = True
    parsed_id: str | None = None
    split: str | None = None
    level: int | None = None
    problem: str | None = None


class Scan:
    def __init__(self, rows: StoredRows, survey: ColumnSurvey, *, parses_all: bool) -> None:
        self._rows, self._survey, self._parses_all = rows, survey, parses_all
        self._execute = rows.database.execute
        self._files: dict[Path, int] = {}
        self._shapes: dict[object, _Shape] = {}
        self._fields_read: set[str] = set()
        self._failed_outside = array("I")

    def run(self, records: Iterable[Record]) -> dict[str, Any]:
        """Gives the index's summary. Raises `TaskFileError` or `NotIndexableError`."""
        self._rows.database.executescript(SCHEMA)
        for number, record in enumerate(records):
            self._add(number, record)
        self._survey.require_mapped_columns(self._rows.root)
        notes = notes_on(self._drop_duplicates())
        for number, row, given in self._allocated("row_id", "row_id IS NOT NULL"):
            row.unique_id = given
            self._update(number, row)
        for shape in list(self._shapes.values()):
            self._parse_more_of(shape)
        reasons = self._leave_out_hopeless_shapes()
        # A row that gives no task takes no id, so those that compete for one are parsed.
        for number, _ in self._clashing("parsed_id", "problem IS NULL"):
            if self._numbers("number = ? AND NOT is_parsed", number):
                self._update(number, self._rows.row(number), must_parse=True)
        for number, _, given in self._allocated("parsed_id", "problem IS NULL"):
            self._execute("UPDATE rows SET id = ? WHERE number = ?", (given, number))
        other_files = self._require_tasks(reasons)
        for file in other_files:
            self._execute("DELETE FROM rows WHERE file = ?", (self._files[file],))
        self._execute("CREATE INDEX by_id ON rows (id)")
        self._execute("CREATE INDEX left_out ON rows (number) WHERE problem IS NOT NULL")
        root = self._rows.root
        return {
            "files": [(os.path.relpath(file, root), split) for file, split in self._rows.files],
            "other_files": {os.path.relpath(f, root): str(e) for f, e in other_files.items()},
            "decimal_commas": list(self._rows.options.with_decimal_commas),
            "notes": notes,
            "reasons": reasons,
            "retried": [
                number
                for number in _spread(self._failed_outside, RETRIED)
                if self._numbers("number = ? AND row_id IS NOT NULL", number)
            ],
            "digest": self._store_groups(),
        }

    def _add(self, number: int, record: Record) -> None:
        path, row_number, line = record.location
        if (file := self._files.setdefault(path, len(self._files))) == len(self._rows.files):
            self._rows.files.append((path, record.file_split))
        if row_number is None:  # the file has turned out to be damaged
            self._execute("DELETE FROM rows WHERE file = ?", (file,))
        self._survey.add(record)
        content, row = content_of(record), Row(record, self._rows.options)
        if record.offset is None:
            self._execute("INSERT INTO copies VALUES (?, ?)", (number, content))
        entry = self._entry_for(number, row)
        place = (number, file, row_number, line, record.offset, len(content), zlib.crc32(content))
        self._execute(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*place, id_precedence(row), *entry[:-1], entry.parsed_id, entry.problem),
        )

    def _update(self, number: int, row: Row, *, must_parse: bool = False) -> None:
        entry = self._entry_for(number, row, must_parse=must_parse)
        self._execute(
            f"UPDATE rows SET ({', '.join(entry._fields)}, id) = (?, ?, ?, ?, ?, ?, ?, ?) "
            "WHERE number = ?",
            (*entry, entry.parsed_id, number),
        )

    def _parse_more_of(self, shape: _Shape) -> None:
        unparsed = f"shape = {shape.number} AND NOT is_parsed"
        if not shape.tasks and shape.failures < shape.rows:  # perhaps the bad rows come first
            for number in _spread(self._numbers(unparsed), SAMPLED_FAILURES):
                self._update(number, self._rows.row(number), must_parse=True)
        for number in self._numbers(unparsed) if shape.needs_parsing else ():
            self._update(number, self._rows.row(number))

    def _entry_for(self, number: int, row: Row, *, must_parse: bool = False) -> _Entry:
        location = row.record.location
        if row.record.problem:
            return _Entry(problem=reason_of(row.record.problem, location))
        try:
            task_format = identify(row, self._rows.parse)
        except TaskFileError as error:
            return _Entry(shape=-1, problem=reason_of(error, location))
        row_id = row.unique_id = row.id
        shape = self._shape_of(row, task_format)
        expected = _labels_of_row(row, shape.id_field)
        if expected and not (must_parse or shape.is_due()):
            return _Entry(row_id, shape.number, False, *expected)
        try:
            labels = self._parse(row.unread_copy(), shape)
        except TaskFileError as error:
            shape.failures += 1
            if row.record.looks_outside:
                self._failed_outside.append(number)
            shape.first_reason = shape.first_reason or reason_of(error, location)
            return _Entry(row_id, shape.number, problem=reason_of(error, location))
        if labels.id != row_id and shape.failures == shape.rows - 1 and not shape.tasks:
            shape.id_field = next((f for f in row.fields if _id_in(row, f) == labels.id), None)
            expected = _labels_of_row(row, shape.id_field)
        shape.tasks += 1
        shape.needs_parsing |= labels != expected
        return _Entry(row_id, shape.number, True, *labels)

    def _shape_of(self, row: Row, task_format: object) -> _Shape:
        key: object = (task_format, row.fields, row.stated_split)
        if key not in self._shapes and len(self._shapes) >= _MOST_SHAPES:
            key = task_format
        if key not in self._shapes:
            self._shapes[key] = _Shape(len(self._shapes), self._parses_all)
        shape = self._shapes[key]
        shape.rows += 1
        return shape

    def _parse(self, row: Row, shape: _Shape) -> Labels:
        parse = self._rows.parse
        task = parse_row(row, parse)
        is_new = not (shape.tasks or isinstance(parse, FormatParser))
        labels = labels_of(task, row)
        if labels is None or (is_new and task != parse_row(row.unread_copy(), parse)):
            raise NotIndexableError
        if abs(labels.level or 0) >= _MAX_LEVEL:
            raise row.error("level", "is too large")
        self._fields_read.update(row.fields_read)
        return labels

    def _drop_duplicates(self) -> Counter[tuple[Path, Path]]:
        """Gives how many rows of one file another has too."""
        copies: Counter[tuple[Path, Path]] = Counter()

        def drop(row: Row, original: Path) -> None:
            path, row_number, _ = row.record.location
            copies[path, original] += 1
            where = (row.id, self._files[path], row_number)
            self._execute("DELETE FROM rows WHERE row_id = ? AND file = ? AND row = ?", where)

        def rows_where(condition: str, *values: object) -> Iterator[Row]:
            return map(self._rows.row, self._numbers(condition, *values))

        if len(self._files) > 1:
            self._execute("CREATE INDEX by_row_id ON rows (row_id)")
            query = "SELECT row_id FROM rows GROUP BY row_id HAVING min(file) < max(file)"
            for (row_id,) in self._rows.select(query):
                alike = [(row_id, row) for row in rows_where("row_id = ?", row_id)]
                for row, original in duplicates_among(alike):
                    drop(row, original)
            if self._numbers(unsplit := "row_id IS NOT NULL AND precedence = 2"):
                with_split = rows_where("row_id IS NOT NULL AND precedence < 2")
                for row, original in duplicates_of_split_rows(with_split, rows_where(unsplit)):
                    drop(row, original)
        return copies

    def _clashing(self, column: str, condition: str) -> list[tuple[int, str]]:
        """The rows whose id in this column another may ask for too, in the order of asking."""
        chosen = f"{column} FROM rows WHERE {condition}"
        query = f"SELECT {chosen} GROUP BY {column} HAVING count(*) > 1"
        if not (repeated := {wanted for (wanted,) in self._execute(query)}):
            return []
        # One that is called `test/0` may clash with the second that is called `0`.
        return [
            (number, wanted)
            for number, wanted in self._execute(f"SELECT number, {chosen} ORDER BY precedence, 1")
            if any(wanted.split("/", n)[-1] in repeated for n in range(wanted.count("/") + 1))
        ]

    def _allocated(self, column: str, condition: str) -> Iterator[tuple[int, Row, str]]:
        """Each row that cannot keep the id in this column, with the one that it gets instead."""
        allocator = IdAllocator(self._rows.root)
        for number, wanted in self._clashing(column, condition):
            row = self._rows.row(number)
            try:
                if (given := allocator.allocate(wanted, row)) != wanted:
                    yield number, row, given
            except TaskFileError as error:
                self._execute(
                    f"UPDATE rows SET {column} = NULL, id = NULL, is_parsed = 1, problem = ? "
                    "WHERE number = ?",
                    (reason_of(error, row.record.location), number),
                )

    def _leave_out_hopeless_shapes(self) -> dict[str, str]:
        """Those of which no sampled row gave a task. Gives the reason for each."""
        reasons = {}
        for shape in self._shapes.values():
            if not shape.tasks and shape.failures < shape.rows:
                tried = f"{shape.failures} rows with its columns were tried, and none can be used"
                reasons[str(shape.number)] = f"{shape.first_reason} ({tried})"
                self._execute(
                    "UPDATE rows SET problem = '', id = NULL WHERE shape = ? AND problem IS NULL",
                    (shape.number,),
                )
        return reasons

    def _require_tasks(self, reasons: dict[str, str]) -> dict[Path, TaskFileError]:
        """Judges the source by its first row of each kind. Gives the files that hold no tasks."""
        results: Results[None] = Results({}, {})
        for number, shape, problem in self._rows.select(
            "SELECT min(number), shape, problem FROM rows "
            "GROUP BY file, shape, problem IS NULL ORDER BY 1"
        ):
            row = Row(self._rows.record(number), self._rows.options)
            if problem is None:
                row = self._rows.row(number)
                row.ignore(*self._fields_read)
                results.tasks[row] = None
            else:
                error = TaskFileError(f"{row.record.location}{problem or reasons[str(shape)]}")
                row.record.problem = error if shape is None else None
                results.errors[row] = error
        results.require_tasks(self._rows.root, allows_errors=True)
        return results.non_task_files()

    def _store_groups(self) -> str:
        """Gives a hash of all the rows that are served."""
        groups: defaultdict[tuple[object, object], array[int]] = defaultdict(lambda: array("I"))
        digest = hashlib.sha256()
        for number, split, level, *rest in self._execute(
            "SELECT number, split, level, id, checksum FROM rows WHERE problem IS NULL"
        ):
            groups[split, level].append(number)
            digest.update(f"{split} {level} {rest}".encode())
        for (split, level), numbers in groups.items():
            self._execute("INSERT INTO groups VALUES (?, ?, ?)", (split, level, numbers.tobytes()))
        return digest.hexdigest()

    def _numbers(self, condition: str, *values: object) -> "array[int]":
        """In the order in which rows get their ids."""
        query = f"SELECT number FROM rows WHERE {condition} ORDER BY precedence, number"
        return array("I", (number for (number,) in self._execute(query, values)))


def labels_of(task: Any, row: Row) -> Labels | None:
    """None if it is no task."""
    if not isinstance(task, BaseModel) or not {*Labels._fields, "prompt"} <= vars(task).keys():
        return None
    fields = vars(task)
    return Labels(fields["id"], fields["split"] or given_split(row), fields["level"])


def _spread(numbers: "array[int]", most: int) -> "array[int]":
    return numbers[:: len(numbers) // (most + 1) + 1]


def _id_in(row: Row, field: str) -> str | None:
    try:
        return row.unread_copy().text(field).strip()
    except TaskFileError:
        return None


def _labels_of_row(row: Row, id_field: str | None) -> Labels | None:
    """None if only its parser can tell."""
    if not (task_id := _id_in(row, id_field) if id_field else row.id):
        return None
    try:
        split = row.split
    except TaskFileError:
        return None
    try:
        level = row.number("level") if "level" in row else None
    except TaskFileError:  # its parser may have no use for this column
        level = None
    if level is not None and (level % 1 or not 1 <= level < _MAX_LEVEL):
        return None
    return Labels(task_id, split, level and int(level))  # type: ignore[arg-type]
