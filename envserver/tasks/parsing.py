"""Hands rows to a parser, and accounts for every one that gives no task."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from envserver.tasks.formats import FormatParser, TaskFormat
from envserver.tasks.ids import (
    IdAllocator,
    duplicates_among,
    duplicates_of_split_rows,
    id_precedence,
)
from envserver.tasks.records import TaskFileError
from envserver.tasks.rows import Row
from envserver.tasks.splits import STANDARD

T = TypeVar("T")
# Once a refusal is this long, it names no further row.
_LONG_MESSAGE = 800


@dataclass
class Results(Generic[T]):
    """What became of the rows of a file or a folder, in their order."""

    tasks: dict[Row, T]
    errors: dict[Row, TaskFileError]
    notes: Sequence[str] = ()

    def require_tasks(self, root: Path, *, allows_errors: bool) -> None:
        if self.errors and not (self.tasks and allows_errors):
            errors = sorted(self.errors.items(), key=lambda each: not each[0].record.problem)
            reasons: dict[str, str] = {}
            for row, error in errors[: 10 if root.is_dir() else 1]:
                if sum(map(len, reasons.values())) < _LONG_MESSAGE:
                    where = row.record.location
                    reason = str(error).removeprefix(str(where)) if where.row else str(error)
                    reasons.setdefault(reason, str(error))
            raise TaskFileError(" ".join(reasons.values()))
        self._require_training_rows()

    def _require_training_rows(self) -> None:
        """Or else the default split would be one that was meant to be held out."""
        if all(row.stated_split not in (None, "train") for row in self.tasks):
            others = {row.record.location.path for row in self.tasks} | {*self.non_task_files()}
            for row, error in self.errors.items():
                is_in_lost_file = row.record.location.path not in others and not row.record.problem
                if (row.stated_split or (is_in_lost_file and "train")) == "train":
                    raise TaskFileError(f"No training row can be used. {error}")

    def non_task_files(self) -> dict[Path, TaskFileError]:
        """Those whose rows have none of the fields that the tasks have, such as a description."""
        fields = {field for row in self.tasks for field in row.fields_read} - {"id", "split"}
        of_tasks = {
            row.record.location.path
            for row in (*self.tasks, *self.errors)
            if row not in self.errors
            or row.stated_split
            or row.record.problem
            or not fields.isdisjoint(row.fields)
        }
        errors = reversed(self.errors.items()) if fields else ()
        return {path: e for row, e in errors if (path := row.record.location.path) not in of_tasks}


class RowParser(Generic[T]):
    """One pass over the rows of a file or a folder, which parses them all."""

    def __init__(self, root: Path, task_ids: IdAllocator, parse: Callable[[Row], T]) -> None:
        self._row_ids, self._task_ids, self._parse = IdAllocator(root), task_ids, parse

    def run(self, rows: Sequence[Row]) -> Results[T]:
        tasks: dict[Row, T] = {}
        errors = {row: row.record.problem for row in rows if row.record.problem}
        for row in rows:
            try:
                if row not in errors:
                    identify(row, self._parse)
            except TaskFileError as error:
                errors[row] = error
        readable = sorted((row for row in rows if row not in errors), key=id_precedence)
        duplicates = _duplicates_in(readable)
        for row in (row for row in readable if row not in duplicates):
            try:
                row.unique_id = self._row_ids.allocate(row.id, row)
                tasks[row] = self._with_unique_id(parse_row(row, self._parse), row)
            except TaskFileError as error:
                errors[row] = error
        return Results(
            {row: tasks[row] for row in rows if row in tasks},
            {row: errors[row] for row in rows if row in errors},
            notes_on(Counter((row.record.location.path, to) for row, to in duplicates.items())),
        )

    def _with_unique_id(self, task: T, row: Row) -> T:
        """A parser may take ids from a column of its own, and those may repeat too."""
        wanted = getattr(task, "id", None)
        if not isinstance(task, BaseModel) or not isinstance(wanted, str):
            return task
        given = self._task_ids.allocate(wanted, row)
        return task if given == wanted else task.model_copy(update={"id": given})


def identify(row: Row, parse: Callable[[Row], object]) -> TaskFormat | None:
    """Settles the row's own id, and gives its format if it has one. Raises `TaskFileError`."""
    try:
        task_format = parse.identify(row) if isinstance(parse, FormatParser) else None
        row.own_id = row.id
    except RecursionError as error:
        raise _too_deep(row) from error
    return task_format


def parse_row(row: Row, parse: Callable[[Row], T]) -> T:
    """Raises `TaskFileError` for whatever is the row's fault."""
    try:
        task = parse(row)
        row.require_whole_grading()
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"])) or error.title
        raise row.error(name, f"{problem['msg']}, found {problem['input']!r:.60}") from error
    except RecursionError as error:
        raise _too_deep(row) from error
    return task


def given_split(row: Row) -> str | None:
    """The one that the user has put a parsed row in."""
    # To a parser that never asks, a column named `split` may mean something else.
    is_split = row.stated_split in STANDARD or "split" in row.fields_read
    if is_split or (row.holdout and "split" not in row):
        return row.stated_split or row.split
    return None


def notes_on(duplicates: Counter[tuple[Path, Path]]) -> list[str]:
    """`duplicates` counts the rows of one file that another has too."""
    originals: defaultdict[Path, Counter[str]] = defaultdict(Counter)
    for (file, original), count in duplicates.items():
        originals[file][original.name] += count
    return [
        f"Served once: {names.total()} of the rows of {file} are also in {', '.join(names):.200}."
        for file, names in originals.items()
    ]


def _duplicates_in(rows: Sequence[Row]) -> dict[Row, Path]:
    if len({row.record.location.path for row in rows}) < 2:
        return {}
    duplicates = dict(duplicates_among((row.id, row) for row in rows))
    rest = [row for row in rows if row not in duplicates]
    if unsplit := [row for row in rest if row.stated_split is None]:
        duplicates |= duplicates_of_split_rows((row for row in rest if row.stated_split), unsplit)
    return duplicates


def _too_deep(row: Row) -> TaskFileError:
    return TaskFileError(f"{row.record.location}: its values or its code are nested too deeply")
