"""The table of a large source's rows, and the way from an entry back to its row."""

import marshal
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envserver.tasks.cells import decode_json
from envserver.tasks.parsing import identify
from envserver.tasks.records import Location, Record, TaskFileError
from envserver.tasks.rows import ReadOptions, Row

SCHEMA = """
    CREATE TABLE rows (
        number INTEGER PRIMARY KEY,
        file, row, line,
        offset, size, checksum,  -- of its JSON in that file; with no offset, of its copy
        precedence,
        row_id,                  -- as `Row.id` gives it
        shape,                   -- NULL if the row cannot be read
        is_parsed,
        parsed_id, split, level, -- as its parser gives them
        id,                      -- the same, unless another task has that
        problem                  -- empty for that of its whole shape
    );
    CREATE TABLE copies (number INTEGER PRIMARY KEY, content);
    CREATE TABLE groups (split, level, numbers);
    CREATE TABLE summary (json);
"""


class Labels(NamedTuple):
    """What an index knows of a task."""

    id: str
    split: str | None
    level: int | None


class StaleRowError(TaskFileError):
    """A row is no longer what the scan saw, which says nothing about its task."""


class StoredRows:
    def __init__(
        self,
        database: sqlite3.Connection,
        root: Path,
        options: ReadOptions,
        parse: Callable[[Row], object],
    ) -> None:
        self.database, self.root, self.options, self.parse = database, root, options, parse
        self.files: list[tuple[Path, str | None]] = []
        """Each with the split that its name gives."""
        self._start = Path.cwd()
        self._turn = threading.Lock()

    def select(self, query: str, *values: object) -> list[Any]:
        with self._turn:
            return self.database.execute(query, values).fetchall()

    def location(self, file: int, row: int | None, line: int | None) -> Location:
        return Location(self.files[file][0], row, line)

    def record(self, number: int) -> Record:
        """Raises `StaleRowError`."""
        ((file, row, line, offset, size, checksum, content),) = self.select(
            "SELECT file, row, line, offset, size, checksum, content "
            "FROM rows LEFT JOIN copies USING (number) WHERE number = ?",
            number,
        )
        location = self.location(file, row, line)
        try:
            if offset is not None:
                with (self._start / location.path).open("rb", buffering=0) as source:
                    content = os.pread(source.fileno(), size, offset)
        except OSError as error:
            problem = f"cannot be read: {error.strerror}. The server reads rows as they are played"
            raise StaleRowError(f"{location.path}: {problem}, so put it back.") from error
        if not isinstance(content, bytes) or zlib.crc32(content) != checksum:
            raise StaleRowError(f"{location}: has changed since the start. Start the server again.")
        is_json = content.startswith(b"{")
        cells: Any = decode_json(content.decode())[0] if is_json else dict(marshal.loads(content))
        record = Record.from_cells(location, cells.items(), size)
        record.default_to_split(self.files[file][1])
        return record

    def row(self, number: int) -> Row:
        """Of a row that has been given an id."""
        row = Row(self.record(number), self.options)
        identify(row, self.parse)
        ((row.unique_id,),) = self.select("SELECT row_id FROM rows WHERE number = ?", number)
        return row


def content_of(record: Record) -> bytes:
    """Marshal keeps the bytes and tuples of a Parquet file, which JSON would not."""
    if record.json is not None:
        return record.json
    try:
        return marshal.dumps(list(record.cells.items()))
    except ValueError:
        return marshal.dumps(_with_dates_as_text(list(record.cells.items())))


def _with_dates_as_text(value: object) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_dates_as_text, value))
    return value if isinstance(value, str | bytes | int | float | None) else str(value)


def reason_of(error: Exception, location: Location) -> str:
    """Without the row's location, since another start may spell the path in another way."""
    text = str(error)
    text = text.removeprefix(str(location)) if text.startswith(str(location)) else f": {text}"
    return text.encode(errors="backslashreplace").decode()
