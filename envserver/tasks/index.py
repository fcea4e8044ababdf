"""A large source's index in the data folder, through which rows are parsed on demand."""

import contextlib
import functools
import itertools
import json
import logging
import sqlite3
import sys
import threading
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic_core import to_json

from envserver.sandbox.limits import MIB
from envserver.tasks.index_files import IndexFiles
from envserver.tasks.parsing import parse_row
from envserver.tasks.records import TaskFileError
from envserver.tasks.rows import Row
from envserver.tasks.scan import labels_of
from envserver.tasks.stored import Labels, StaleRowError, StoredRows, reason_of

# Of parsed tasks, counted as JSON. The newest is kept whatever its size.
CACHE_BYTES = 8 * MIB
_MISLABELLED = (
    "its parser gives it another id, split or level than its columns suggested. It is served from "
    "the next start on, which parses every row"
)

T = TypeVar("T")
logger = logging.getLogger(__name__)


class RowIndex(Generic[T]):
    """Rows go by their number in the source, which never changes. Any thread may use it."""

    def __init__(self, rows: StoredRows, files: IndexFiles) -> None:
        summary = json.loads(rows.select("SELECT json FROM summary")[0][0])
        rows.files = [(rows.root / name, split) for name, split in summary["files"]]
        rows.options = replace(rows.options, with_decimal_commas={*summary["decimal_commas"]})
        self.digest: str = summary["digest"]
        """Of the content, id, split and level of every row."""
        self.notes: list[str] = summary["notes"]
        self.other_files = {rows.root / name: why for name, why in summary["other_files"].items()}
        self._reasons: dict[str, str] = summary["reasons"]
        self._retried: list[int] = summary["retried"]
        self._rows, self._files = rows, files
        self._groups = {
            (split, level): array("I", numbers)
            for split, level, numbers in rows.select("SELECT * FROM groups")
        }
        self._cache: dict[int, tuple[T, int]] = {}
        self._cached_bytes = 0
        self._failed: set[int] = set()
        self._parsing = threading.Lock()

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(split for split, _ in self._groups if split))

    def lacks_usable_rows(self) -> bool:
        """Whether the scan left out rows for want of something, such as a file, that has come."""
        for number in self._retried:
            with contextlib.suppress(Exception):  # an author's parser may raise anything
                parse_row(self._rows.row(number), self._rows.parse)
                return True
        return False

    def levels(self, split: str) -> set[int]:
        return {level for each, level in self._groups if level and each in (None, split)}

    def numbers(self, splits: list[str], level: int | None) -> "array[int]":
        """Of the rows that these splits offer at this level, one split after the other."""
        numbers = array("I")
        for split in splits:
            offering = (split, None) if split == splits[0] else (split,)
            groups = [
                group
                for (own_split, own_level), group in self._groups.items()
                if own_split in offering and (level is None or own_level in (None, level))
            ]
            numbers.extend(groups[0] if len(groups) == 1 else sorted(itertools.chain(*groups)))
        return numbers

    def number_of(self, task_id: str) -> int | None:
        with contextlib.suppress(UnicodeEncodeError):  # then no row has it
            for (number,) in self._select("SELECT number FROM rows WHERE id = ?", task_id):
                return int(number)
        return None

    def id_of(self, number: int) -> str:
        return str(self._select("SELECT id FROM rows WHERE number = ?", number)[0][0])

    def level_of(self, number: int) -> int | None:
        level: int | None = self._select("SELECT level FROM rows WHERE number = ?", number)[0][0]
        return level

    def task(self, number: int) -> T | None:
        """None if the row cannot be used. Raises `TaskFileError` if it has changed."""
        if cached := self._cache.get(number):
            return cached[0]
        with self._parsing:
            if number in self._failed:
                return None
            if number not in self._cache and (task := self._parse(number)) is not None:
                self._keep(number, task)
            return self._cache[number][0] if number in self._cache else None

    def left_out(self) -> Iterator[tuple[str, str]]:
        """The name of each row that is known to be of no use, with the reason."""
        last, columns = -1, "file, row, line, coalesce(id, row_id)"
        query = f"SELECT number, shape, problem, {columns} FROM rows WHERE problem IS NOT NULL"
        while page := self._select(f"{query} AND number > ? ORDER BY number LIMIT 1000", last):
            last = page[-1][0]
            for _, shape, problem, *place in page:
                yield self._named(problem or self._reasons[str(shape)], *place)
        for number, reason in sorted(self._remembered.copy().items()):
            for place in self._select(f"SELECT {columns} FROM rows WHERE number = ?", number):
                yield self._named(reason, *place)

    def count_left_out(self) -> int:
        ((count,),) = self._select("SELECT count(*) FROM rows WHERE problem IS NOT NULL")
        return int(count) + len(self._remembered)

    def _named(self, reason: str, file: int, row: int, line: int, name: str) -> tuple[str, str]:
        location = self._rows.location(file, row, line)
        return name or str(location), f"{location}{reason}"

    def _parse(self, number: int) -> T | None:
        """A remembered row is tried again, since what it lacked may be there by now."""
        query = "SELECT id, parsed_id, split, level, file, row, line FROM rows WHERE number = ?"
        ((task_id, parsed_id, split, level, *place),) = self._select(query, number)
        location = self._rows.location(*place)
        try:
            row = self._rows.row(number)
            task: Any = parse_row(row, self._rows.parse)
            self._require_labels(task, row, Labels(parsed_id, split, level))
        except (StaleRowError, sqlite3.Error) as error:
            raise self._out_of_date(error) from error
        except Exception as error:  # an author's parser may raise anything
            own = error if isinstance(error, TaskFileError) else TaskFileError(repr(error))
            self._failed.add(number)
            if self._remember(number, reason := reason_of(own, location)):
                logger.warning("Left out: %s. %s%s", task_id, location, reason)
            return None
        self._remember(number, None)
        unique: T = task if task.id == task_id else task.model_copy(update={"id": task_id})
        return unique

    def _require_labels(self, task: object, row: Row, expected: Labels) -> None:
        """Or else a test task could be played in training."""
        if labels_of(task, row) not in (expected, expected._replace(id=row.own_id or "")):
            self._files.ask_for_parsing()
            raise TaskFileError(f"{row.record.location}: {_MISLABELLED}")

    def _keep(self, number: int, task: T) -> None:
        size = len(to_json(task, bytes_mode="hex", fallback=str))
        self._cached_bytes += size
        while self._cache and self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= self._cache.pop(next(iter(self._cache)))[1]
        self._cache[number] = task, size

    @functools.cached_property
    def _remembered(self) -> dict[int, str]:
        """Why rows were of no use when this or another process parsed them."""
        latest = {number: why and sys.intern(why) for number, why in self._files.findings()}
        return {number: reason for number, reason in latest.items() if reason}

    def _remember(self, number: int, reason: str | None) -> bool:
        """Says whether that is news."""
        if self._remembered.get(number) == reason:
            return False
        self._remembered.pop(number, None)
        self._remembered.update({number: sys.intern(reason)} if reason else {})
        self._files.add_finding(number, reason)
        return True

    def _select(self, query: str, *values: object) -> list[Any]:
        try:
            return self._rows.select(query, *values)
        except sqlite3.Error as error:
            raise self._out_of_date(error) from error

    def _out_of_date(self, error: Exception) -> TaskFileError:
        self._files.unseal()
        if isinstance(error, TaskFileError):
            return error
        root: Path = self._rows.root
        return TaskFileError(f"{root}: its index is damaged ({error}). Start the server again.")
