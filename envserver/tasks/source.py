"""A user's file or folder of tasks."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from envserver.tasks.cells import has_decimal_comma
from envserver.tasks.files import read_records
from envserver.tasks.folders import folder_splits, folders_with, read_folder
from envserver.tasks.formats import FormatParser
from envserver.tasks.ids import IdAllocator
from envserver.tasks.parsing import RowParser
from envserver.tasks.records import Location, Record, TaskFileError, normalize_name
from envserver.tasks.rows import IGNORE, ReadOptions, Row
from envserver.tasks.splits import STANDARD

__all__ = ["Row", "TaskFileError", "TaskSource"]

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TaskSource:
    """A JSON, JSON Lines, Parquet, CSV or TOML file, gzipped or not, with one task a row; or a
    folder of them."""

    path: Path
    columns: Mapping[str, str] = field(default_factory=dict)
    """For each field that the file calls something else, the name of its column. Under
    `ignore`, the columns to do without, separated by commas."""
    holdout: float = 0.0
    """The share, in [0, 1), of the rows without a `split` that go to the test split."""
    variables: Sequence[str] = ()
    """Those of the host that its tasks may read."""
    addresses: Sequence[str] = ()
    """The private addresses and ranges that its tasks may ask to reach."""
    reports_left_out: bool = False
    """Whether its owner tells the user of `left_out`, so that a file's broken rows may go there."""
    left_out: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    """Why each broken task or file did not load."""
    splits: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    """By id, the split that the user has put a task in."""
    other_files: set[Path] = field(default_factory=set, init=False, repr=False)
    """The files of a folder that turned out to hold something else."""
    _loaded: dict[object, Sequence[Any]] = field(default_factory=dict, init=False, repr=False)
    _parent: "_Parent | None" = field(default=None, repr=False)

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

        The result is remembered for each `parse`, so pass the same function every time. A row is
        broken if `parse` raises `TaskFileError` or a pydantic error, or passes over its tests, its
        checker or a limit. In a folder, or with `--tasks`, such a row is left out. Otherwise it
        raises `TaskFileError`, as does a source with no row left.
        """
        if parse not in self._loaded:
            path = Path(self.path)
            try:
                records = read_folder(path, self.left_out) if path.is_dir() else read_records(path)
                self._loaded[parse] = self._parse_all(records, self.columns, parse)
            except TaskFileError as error:
                if not (self._parent and self.reports_left_out):
                    raise
                self._parent.source.left_out[str(path)] = str(error)
                self._loaded[parse] = ()
        return self._loaded[parse]

    def load_formats(self, environment: str, *task_types: type[T]) -> Sequence[T]:
        """Like `load`, with each row parsed by its `TaskFormat`.

        The formats are those of the entry points `envserver.task_formats` that are named
        `environment`. A row is broken unless its format gives one of `task_types`.
        """
        if (environment, task_types) not in self._loaded:
            self._loaded[environment, task_types] = self.load(FormatParser(environment, task_types))
        return self._loaded[environment, task_types]

    def load_folders(self, name: str, parse: Callable[[Row], T]) -> Sequence[T]:
        """Like `load`, for tasks that are a folder each, marked by a file of this name.

        A row has only an `id`, a `split` and its `folder`. With no such folder, it is empty.
        """
        if (name, parse) not in self._loaded:
            root = Path(os.path.abspath(self.path))
            root = root.parent if root.name == name else root
            files = [folder / name for folder in folders_with(name, root, self.left_out)]
            splits = folder_splits(files, root)
            _warn_of_files_beside(files, root)
            ids = [
                root.name if f.parent == root else str(f.parent.relative_to(root)) for f in files
            ]
            records = [
                Record(Location(file), {"id": task_id, "split": splits.get(file)})
                for file, task_id in zip(files, ids, strict=True)
            ]
            self._loaded[name, parse] = self._parse_all(records, {}, parse) if records else ()
        return self._loaded[name, parse]

    def files_named(self, name: str) -> Sequence["TaskSource"]:
        """A source for each such file below this folder, for rows that have a folder each."""
        if name not in self._loaded:
            root = Path(self.path)
            files = sorted(root.rglob(name)) if root.is_dir() else []
            _warn_of_files_beside(files, root)
            parent = _Parent(self, IdAllocator(root), folder_splits(files, root))
            # Training rows come first, to keep their ids.
            files.sort(key=lambda file: parent.splits.get(file, "train") != "train")
            self._loaded[name] = [replace(self, path=file, _parent=parent) for file in files]
        return self._loaded[name]

    def _parse_all(
        self, records: Sequence[Record], columns: Mapping[str, str], parse: Callable[[Row], T]
    ) -> Sequence[T]:
        path, parent = Path(self.path), self._parent
        if parent and path in parent.splits:
            for record in records:
                record.cells.setdefault("split", parent.splits[path])
        options = self._options_for(records, columns)
        rows = [Row(record, options) for record in records]
        parser: RowParser[T] = RowParser(rows, path, parent.ids if parent else IdAllocator(path))
        parser.run(parse)
        if parser.errors and not (parser.tasks and (self.reports_left_out or path.is_dir())):
            errors = sorted(parser.errors.items(), key=lambda each: not each[0].record.problem)
            reasons = [str(error) for _, error in errors[: 10 if path.is_dir() else 1]]
            raise TaskFileError(" ".join(reasons))
        parser.require_training_rows()
        (parent.source if parent else self)._record_result(parser)
        return tuple(parser.tasks.values())

    def _record_result(self, parser: RowParser[Any]) -> None:
        for file, error in parser.non_task_files().items():
            logger.warning("Skipped, since it holds no tasks: %s", error)
            self.other_files.add(file)
        for row, error in parser.errors.items():
            if (location := row.record.location).path not in self.other_files:
                self.left_out[row.unique_id or str(location)] = str(error)
        for row, task in parser.tasks.items():
            # To a parser that never asks, a column named `split` may mean something else.
            is_split = row.stated_split in STANDARD or "split" in row.fields_read
            if is_split or (self.holdout and "split" not in row):
                self.splits[str(getattr(task, "id", row.id))] = row.stated_split or row.split

    def _options_for(self, records: Sequence[Record], given: Mapping[str, str]) -> ReadOptions:
        present = dict.fromkeys(name for record in records for name in record.cells)
        columns = {normalize_name(name): normalize_name(to) for name, to in given.items()}
        ignored = set(map(normalize_name, given.get(IGNORE, "").split(",")))
        columns.pop(IGNORE, None)
        for name, column in columns.items():
            if present and column not in present:
                raise TaskFileError(
                    f"{self.path}, field {name!r}: no row has the column {column!r} that it is "
                    f"mapped to; the columns are {', '.join(present)}"
                )
        commas = {
            n for each in records for n, cell in each.cells.items() if has_decimal_comma(cell)
        }
        return ReadOptions(columns, ignored, commas, self.holdout, self.variables, self.addresses)


def _warn_of_files_beside(markers: Sequence[Path], root: Path) -> None:
    if markers and all(marker.parent != root for marker in markers):
        for file in sorted(root.iterdir()):
            if {".jsonl", ".parquet", ".csv", ".tsv", ".json"} & set(file.suffixes):
                logger.warning("Skipped, since the tasks beside it have a folder each: %s", file)


@dataclass(frozen=True)
class _Parent:
    """What the sources of `files_named` share."""

    source: TaskSource
    ids: IdAllocator
    splits: Mapping[Path, str]
