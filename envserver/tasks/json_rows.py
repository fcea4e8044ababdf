"""Reads the rows of JSON text piece by piece, so that a file of any size fits in memory."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from envserver.tasks.cells import decode_json
from envserver.tasks.records import Location, Record, TaskFileError, normalize_name

# Joining files with `cat` leaves byte-order marks between rows.
_TOKEN = re.compile(r"[^\s\ufeff]")
_NEXT_ROW = re.compile(r"\n(?=\ufeff?\{)")
_LIST_OF_ROWS = re.compile(r"\[\s*\{")
_LIST_NAMES = ("data", "rows", "records", "items", "tasks", "problems", "questions", "instances")
# An object with one of these is a row, whatever lists it has.
_ROW_FIELDS = {"id", "task_id", "instance_id", "prompt", "question", "instruction"}
# More than this many, and than half, are a fault of the whole file.
_MAX_BROKEN_ROWS = 100
# More than `-Infinity` or an escaped pair of surrogates, which the end of a piece may cut.
_LONGEST_TOKEN = 16


def read_json(path: Path, pieces: Iterator[str], *, is_plain: bool) -> Iterator[Record]:
    """A run of objects or of lists of them, or one object around such a list.

    `is_plain` says that the text is the file's own bytes in UTF-8, so that rows have offsets.
    """
    try:
        yield from _Reader(path, pieces, is_plain).records()
    except (ValueError, RecursionError) as error:
        raise TaskFileError(f"{path}: is not valid JSON: {error}") from error


class _Reader:
    def __init__(self, path: Path, pieces: Iterator[str], is_plain: bool) -> None:
        self._path, self._is_plain = path, is_plain
        self._cursor = _Cursor(pieces)
        self._rows = self._broken = 0

    def records(self) -> Iterator[Record]:
        cursor = self._cursor
        is_lines = {".jsonl", ".ndjson"} & set(self._path.suffixes)
        if cursor.peek() == "{" and not is_lines and _is_envelope(cursor.ahead()):
            yield from self._in_envelope()
        while token := cursor.peek():
            yield from self._in_list() if token == "[" else [self._row_or_broken()]

    def _in_envelope(self) -> Iterator[Record]:
        cursor = self._cursor
        for name in cursor.members():
            if not _LIST_OF_ROWS.match(cursor.ahead()):
                cursor.value()
            elif self._rows:
                raise TaskFileError(f"{self._path}: has a second list of rows, {name!r:.60}")
            else:
                yield from self._in_list()

    def _in_list(self) -> Iterator[Record]:
        return (self._row(line=None) for _ in self._cursor.items("[", "]"))

    def _row_or_broken(self) -> Record:
        line = self._cursor.line
        try:
            return self._row(line)
        except (ValueError, RecursionError) as error:
            self._broken += 1
            if self._broken > max(_MAX_BROKEN_ROWS, self._rows / 2):
                raise
            self._cursor.skip_to(_NEXT_ROW)
            location = Location(self._path, self._rows, line)
            return Record.broken(location, f"is not valid JSON: {error}")

    def _row(self, line: int | None) -> Record:
        self._rows += 1
        location, offset = Location(self._path, self._rows, line), self._cursor.offset
        row, spelling = self._cursor.value()
        if not isinstance(row, dict):
            return Record.broken(location, f"expected an object with fields, found {row!r:.40}")
        record = Record.from_cells(location, row.items(), len(spelling))
        record.json, record.offset = spelling, offset if self._is_plain else None
        return record


def _is_envelope(start: str) -> bool:
    """Whether a file that starts with this text is one object around its rows."""
    cursor, has_rows = _Cursor(iter([start])), False
    with contextlib.suppress(ValueError, RecursionError):  # the text ends within the object
        for name in cursor.members():
            is_list = bool(_LIST_OF_ROWS.match(cursor.ahead()))
            if name in _ROW_FIELDS or (is_list and not has_rows and name not in _LIST_NAMES):
                return False
            has_rows |= is_list
            cursor.value()
        return has_rows and not cursor.peek()
    return has_rows


class _Cursor:
    """A place in a text, of which only a part is in memory. Bad JSON raises `ValueError`."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line = 1
        self.offset = 0
        """In bytes of UTF-8."""
        self._pieces = pieces
        self._text, self._at = "", 0
        self._dropped_columns = 0

    def peek(self) -> str:
        """Moves to the next token, and gives its first character. Empty at the end."""
        return self._text[self._at] if self.skip_to(_TOKEN) else ""

    def skip_to(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - _LONGEST_TOKEN))
            if not self._read_more():
                self._advance(len(self._text))
                return False
        self._advance(found.start())
        return True

    def ahead(self) -> str:
        """What is in memory from here on."""
        return self._text[self._at :]

    def value(self) -> tuple[object, bytes]:
        """The value that starts here, and its spelling."""
        while True:
            try:
                value, end = decode_json(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if not (may_be_cut and self._read_more()):
                    raise self._error(error.msg, error.pos) from None
            else:
                is_number = isinstance(value, int | float)
                if not (is_number and self._is_near_end(end) and self._read_more()):
                    return value, self._advance(end)

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stops at each item of a list or an object, which the caller must then read."""
        self._expect(opening)
        for number in itertools.count():
            if self.peek() == closing:
                break
            if number:
                self._expect(",")
            yield
        self._expect(closing)

    def members(self) -> Iterator[str]:
        """Stops at each value of an object, and gives its name."""
        for _ in self.items("{", "}"):
            name, _spelling = self.value()
            self._expect(":")
            yield normalize_name(str(name))

    def _expect(self, delimiter: str) -> None:
        if self.peek() != delimiter:
            raise self._error(f"Expecting {delimiter!r} delimiter", self._at)
        self._advance(self._at + 1)
        self.peek()

    def _advance(self, end: int) -> bytes:
        passed = self._text[self._at : end].encode()
        self._at, self.offset = end, self.offset + len(passed)
        if b"\n" in passed:  # searching is far quicker than counting
            self.line += passed.count(b"\n")
        return passed

    def _is_near_end(self, position: int) -> bool:
        return position + _LONGEST_TOKEN > len(self._text)

    def _read_more(self) -> bool:
        """Doubles what lies ahead, so that a long row is decoded only a few times."""
        more: list[str] = []
        wanted = len(self._text) - self._at
        while wanted >= 0 and (piece := next(self._pieces, None)) is not None:
            more.append(piece)
            wanted -= len(piece)
        if more:
            self._dropped_columns = self._column_of(self._at) - 1
            self._text, self._at = "".join([self.ahead(), *more]), 0
        return bool(more)

    def _column_of(self, position: int) -> int:
        line_end = self._text.rfind("\n", 0, position)
        return position - line_end + (self._dropped_columns if line_end < 0 else 0)

    def _error(self, problem: str, position: int) -> ValueError:
        line = self.line + self._text.count("\n", self._at, position)
        return ValueError(f"{problem}: line {line} column {self._column_of(position)}")
