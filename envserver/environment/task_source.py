"""A user's file or folder of tasks."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from envserver.environment.task_files import read_records
from envserver.environment.task_folders import read_folder
from envserver.environment.task_records import Place, Record, TaskFileError, normalize_name
from envserver.environment.task_rows import Reading, Row

__all__ = ["Row", "TaskFileError", "TaskSource"]

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class TaskSource:
    """A JSON, JSON Lines, Parquet, CSV or TOML file, gzipped or not, with one task a row; or a
    folder of them."""

    path: Path
    columns: Mapping[str, str] = field(default_factory=dict)
    """For each field that the file calls something else, the name of its column."""
    holdout: float = 0.0
    """The share, in [0, 1), of the rows without a `split` that go to the test split."""
    variables: Sequence[str] = ()
    """Those of the host that its tasks may read."""
    addresses: Sequence[str] = ()
    """The private addresses and ranges that its tasks may ask to reach."""
    left_out: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    """Why each broken task or file of a folder did not load."""
    _loaded: dict[object, Sequence[Any]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 <= self.holdout < 1:
            raise TaskFileError(
                f"{self.path}: the holdout must be at least 0 and less than 1 (0.2 holds out a "
                f"fifth), not {self.holdout:g}"
            )

    @property
    def was_read(self) -> bool:
        return bool(self._loaded)

    def load(self, parse: Callable[[Row], T]) -> Sequence[T]:
        """What `parse` makes of each row, in the file's order and over all splits.

        The result is remembered for each `parse`, so pass the same function every time. In a file,
        the first problem raises `TaskFileError`, a pydantic error from `parse` included. In a
        folder, what is broken is left out.
        """
        if parse not in self._loaded:
            path = Path(self.path)
            records = read_folder(path, self.left_out) if path.is_dir() else read_records(path)
            self._loaded[parse] = self._parse_all(records, self._resolve_columns(records), parse)
        return self._loaded[parse]

    def load_folders(self, name: str, parse: Callable[[Row], T]) -> Sequence[T]:
        """Like `load`, for tasks that are a folder each, marked by a file of this name.

        A row has only an `id`, a `split` and its `folder`. With no such folder, it is empty.
        """
        if (name, parse) not in self._loaded:
            top = Path(os.path.abspath(self.path))
            top = top.parent if top.name == name else top
            ids = {each: str(each.relative_to(top)) for each in _folders_with(name, top)}
            records = [
                Record(Place(folder / name), {"id": top.name if folder == top else task_id})
                for folder, task_id in ids.items()
            ]
            self._loaded[name, parse] = self._parse_all(records, {}, parse) if records else ()
        return self._loaded[name, parse]

    def files_named(self, name: str) -> Sequence["TaskSource"]:
        """A source for each such file below this folder, for rows that have a folder each."""
        if name not in self._loaded:
            files = sorted(Path(self.path).rglob(name)) if Path(self.path).is_dir() else []
            self._loaded[name] = [replace(self, path=file) for file in files]
        return self._loaded[name]

    def _parse_all(
        self, records: Sequence[Record], columns: Mapping[str, str], parse: Callable[[Row], T]
    ) -> Sequence[T]:
        reading = Reading(columns, self.holdout, self.variables, self.addresses)
        tasks: list[T] = []
        first_places: dict[str, Place] = {}
        for record in records:
            row, name = Row(record, reading), str(record.place)
            try:
                with _as_file_error(row, record.place):
                    if row.id in first_places:
                        raise _repeated(row, record.place, first_places[row.id])
                    name = row.id
                    first_places[row.id] = record.place
                    tasks.append(parse(row))
            except TaskFileError as error:
                if not Path(self.path).is_dir():
                    raise
                self.left_out[name] = str(error)
        if not tasks:
            raise TaskFileError(" ".join(list(self.left_out.values())[:10]))
        return tuple(tasks)

    def _resolve_columns(self, records: Sequence[Record]) -> dict[str, str]:
        present = dict.fromkeys(name for record in records for name in record.cells)
        for name, column in self.columns.items():
            if records and normalize_name(column) not in present:
                raise TaskFileError(
                    f"{self.path}, field {name!r}: no row has the column {column!r} that it is "
                    f"mapped to; the columns are {', '.join(present)}"
                )
        return {normalize_name(name): normalize_name(to) for name, to in self.columns.items()}


def _folders_with(name: str, top: Path) -> Iterator[Path]:
    """None inside another, since a task's own files may have any name."""
    for folder, below, files in os.walk(top):
        below[:] = [] if name in files else sorted(each for each in below if each[0] != ".")
        if name in files:
            yield Path(folder)


def _repeated(row: Row, place: Place, first: Place) -> TaskFileError:
    earlier = f"row {first.row}" if first.path == place.path else str(first)
    if row.id_field:
        return row.error(row.id_field, f"{row.id!r} is already the id of {earlier}")
    return row.error("id", f"is missing, and the row repeats {earlier}; remove it or add ids")


@contextlib.contextmanager
def _as_file_error(row: Row, place: Place) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"])) or error.title
        raise row.error(name, f"{problem['msg']}, found {problem['input']!r:.60}") from error
    except RecursionError as error:
        raise TaskFileError(f"{place}: its values or its code are nested too deeply") from error
