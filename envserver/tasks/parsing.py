"""Hands rows to a parser, and accounts for every one that gives no task."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from envserver.tasks.ids import IdAllocator, duplicates_among, duplicates_of_split_rows
from envserver.tasks.records import TaskFileError
from envserver.tasks.rows import Row

T = TypeVar("T")
logger = logging.getLogger(__name__)


class RowParser(Generic[T]):
    """One pass over the rows of a file or a folder."""

    def __init__(self, rows: Sequence[Row], root: Path, task_ids: IdAllocator) -> None:
        self.tasks: dict[Row, T] = {}
        self.errors = {row: row.record.problem for row in rows if row.record.problem}
        self._rows = rows
        self._row_ids, self._task_ids = IdAllocator(root), task_ids

    def run(self, parse: Callable[[Row], T]) -> None:
        ids = {}
        # Training rows keep their ids, so that adding another split changes none of them.
        for row in sorted(self._rows, key=_id_precedence):
            with self._catching_errors(row):
                ids[row] = row.id
        readable = [(row_id, row) for row, row_id in ids.items() if row not in self.errors]
        duplicates = dict(duplicates_among(readable))
        duplicates |= duplicates_of_split_rows(
            [row for _, row in readable if row not in duplicates]
        )
        _report_duplicates(duplicates)
        for row_id, row in readable:
            if row not in duplicates:
                with self._catching_errors(row):
                    row.unique_id = self._row_ids.allocate(row_id, row)
                    task = parse(row)
                    row.require_whole_grading()
                    self.tasks[row] = self._with_unique_id(task, row)
        self.tasks = {row: self.tasks[row] for row in self._rows if row in self.tasks}
        self.errors = {row: self.errors[row] for row in self._rows if row in self.errors}

    def require_training_rows(self) -> None:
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
            for row in self._rows
            if row not in self.errors
            or row.stated_split
            or row.record.problem
            or not fields.isdisjoint(row.fields)
        }
        errors = reversed(self.errors.items()) if fields else ()
        return {path: e for row, e in errors if (path := row.record.location.path) not in of_tasks}

    def _with_unique_id(self, task: T, row: Row) -> T:
        """A parser may take ids from a column of its own, and those may repeat too."""
        wanted = getattr(task, "id", None)
        if not isinstance(task, BaseModel) or not isinstance(wanted, str):
            return task
        given = self._task_ids.allocate(wanted, row)
        return task if given == wanted else task.model_copy(update={"id": given})

    @contextlib.contextmanager
    def _catching_errors(self, row: Row) -> Iterator[None]:
        try:
            yield
        except TaskFileError as error:
            self.errors[row] = error
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"])) or error.title
            self.errors[row] = row.error(name, f"{problem['msg']}, found {problem['input']!r:.60}")
        except RecursionError:
            message = "its values or its code are nested too deeply"
            self.errors[row] = TaskFileError(f"{row.record.location}: {message}")


def _id_precedence(row: Row) -> tuple[bool, bool]:
    return row.stated_split is None, row.stated_split != "train"


def _report_duplicates(duplicates: dict[Row, Row]) -> None:
    originals: defaultdict[Path, list[Path]] = defaultdict(list)
    for row, original in duplicates.items():
        originals[row.record.location.path].append(original.record.location.path)
    for file, others in originals.items():
        names = ", ".join(dict.fromkeys(each.name for each in others))
        logger.warning(
            "Served once: %d of the rows of %s are also in %.200s.", len(others), file, names
        )
