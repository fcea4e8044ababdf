"""A user's file or folder of tasks."""

import contextlib
import functools
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from envserver.sandbox.limits import MIB
from envserver.tasks.files import read_records
from envserver.tasks.folders import folder_splits, folders_with, read_folder, visible_files
from envserver.tasks.formats import FormatParser
from envserver.tasks.ids import IdAllocator
from envserver.tasks.index import RowIndex
from envserver.tasks.index_files import IndexFiles
from envserver.tasks.parsing import Results, RowParser, given_split
from envserver.tasks.purity import is_pure
from envserver.tasks.records import Location, Record, TaskFileError
from envserver.tasks.rows import ColumnSurvey, Row
from envserver.tasks.scan import NotIndexableError, Scan
from envserver.tasks.stored import StoredRows

__all__ = ["Row", "TaskFileError", "TaskSource"]

# A source with more of either is large.
SMALL_ROWS, SMALL_BYTES = 2000, 16 * MIB
_NO_TASKS = "Skipped, since it holds no tasks: %s"

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TaskSource:
    """A file with one task a row, such as JSON Lines, Parquet or CSV; or a folder of them."""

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
    indexes: Path | None = None
    """The folder for the index of a large source. Without it, every row is parsed at once."""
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

    @property
    def format_names(self) -> list[str]:
        """Of the formats that have given a task so far."""
        return [name for key in self._loaded if isinstance(key, FormatParser) for name in key.used]

    def records(self) -> Iterator[Record]:
        path = Path(self.path)
        return read_folder(path, self.left_out) if path.is_dir() else read_records(path)

    def load(self, parse: Callable[[Row], T]) -> Sequence[T]:
        """What `parse` makes of each row, in the file's order and over all splits.

        The result is remembered for each `parse`, so pass the same function every time. A row is
        broken if `parse` raises `TaskFileError` or a pydantic error, or passes over its tests, its
        checker or a limit. In a folder, or with `--tasks`, such a row is left out. Otherwise it
        raises `TaskFileError`, as does a source with no row left.

        If `Environment.tasks` returns the result as it is, the rows of a large source are parsed
        only as they are played. `parse` must then be a module's function with no side effects.
        """
        if parse not in self._loaded:
            path = Path(self.path)
            try:
                self._loaded[parse] = self._load(parse)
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

    def _load(self, parse: Callable[[Row], T]) -> Sequence[T]:
        def parse_all() -> Sequence[T]:
            return self._parse_all(self.records(), self.columns, parse)

        if (files := self._index_files(parse)) is None:
            return parse_all()

        def index_in(database: sqlite3.Connection) -> RowIndex[T]:
            options = self._survey(self.columns).options
            return RowIndex(StoredRows(database, Path(self.path), options, parse), files)

        rows = index_in(database) if (database := files.open_if_current()) else None
        if rows is not None and rows.lacks_usable_rows():
            files.unseal()
            rows = None
        if rows is None:
            if (records := all_if_few(self.records())) is not None:
                return self._parse_all(records, self.columns, parse)
            with contextlib.suppress(NotIndexableError):
                rows = index_in(files.open(functools.partial(self._scan, parse, files)))
        if rows is None:
            return parse_all()
        for note in (*rows.notes, *(_NO_TASKS % why for why in rows.other_files.values())):
            logger.warning("%s", note)
        visible_files(Path(self.path), self.left_out)  # which names the links that it passes over
        self.other_files.update(rows.other_files)
        return IndexedTasks(rows, parse_all)

    def _index_files(self, parse: Callable[[Row], object]) -> IndexFiles | None:
        """None if its rows cannot be parsed on demand, whatever their number."""
        path = Path(self.path)
        if self.indexes is None or self._parent or not (path.is_file() or path.is_dir()):
            return None
        if isinstance(parse, FormatParser):
            name, modules = parse.name, parse.modules
        elif is_pure(parse):
            name, modules = parse.__qualname__, [parse.__module__]
        else:
            return None
        options = [dict(self.columns), float(self.holdout), [*self.variables], [*self.addresses]]
        return IndexFiles(self.indexes, path, [name, modules, options], modules)

    def _scan(
        self,
        parse: Callable[[Row], object],
        files: IndexFiles,
        database: sqlite3.Connection,
        parses_all: bool,
    ) -> object:
        survey = self._survey(self.columns)
        rows = StoredRows(database, Path(self.path), survey.options, parse)
        return Scan(rows, survey, parses_all=parses_all).run(files.with_progress(self.records()))

    def _parse_all(
        self, given: Iterable[Record], columns: Mapping[str, str], parse: Callable[[Row], T]
    ) -> Sequence[T]:
        path, parent, survey = Path(self.path), self._parent, self._survey(columns)
        records = _without_damaged_files(given)
        for record in records:
            if parent and path in parent.splits:
                record.cells.setdefault("split", parent.splits[path])
            survey.add(record)
        survey.require_mapped_columns(path)
        parser = RowParser(path, parent.ids if parent else IdAllocator(path), parse)
        results = parser.run([Row(record, survey.options) for record in records])
        results.require_tasks(path, allows_errors=self.reports_left_out or path.is_dir())
        (parent.source if parent else self)._record(results)
        return tuple(results.tasks.values())

    def _survey(self, columns: Mapping[str, str]) -> ColumnSurvey:
        return ColumnSurvey(columns, self.holdout, self.variables, self.addresses)

    def _record(self, results: Results[Any]) -> None:
        for note in results.notes:
            logger.warning("%s", note)
        for file, error in results.non_task_files().items():
            logger.warning(_NO_TASKS, error)
            self.other_files.add(file)
        for row, error in results.errors.items():
            if (location := row.record.location).path not in self.other_files:
                self.left_out[row.unique_id or str(location)] = str(error)
        for row, task in results.tasks.items():
            if split := given_split(row):
                self.splits[str(getattr(task, "id", row.id))] = split


class IndexedTasks(Sequence[T]):
    """What `load` gives for a large source. Looking inside it parses every row, as for a small one.

    A `Catalog` that is handed it goes through `rows` instead.
    """

    def __init__(self, rows: RowIndex[T], parse_all: Callable[[], Sequence[T]]) -> None:
        self.rows = rows
        self._all = functools.cache(parse_all)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, position: Any) -> Any:
        return self._all()[position]

    def __add__(self, other: Sequence[T]) -> tuple[T, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[T]) -> tuple[T, ...]:
        return (*other, *self)


def all_if_few(records: Iterator[Record]) -> list[Record] | None:
    """None as soon as the source turns out to be large."""
    read, size = [], 0
    for record in records:
        read.append(record)
        size += record.size
        if len(read) > SMALL_ROWS or size > SMALL_BYTES:
            return None
    return read


def _without_damaged_files(given: Iterable[Record]) -> list[Record]:
    """Of a file that broke off, only the record that says so is kept."""
    records = []
    for record in given:
        record.json = None  # only an index has a use for it
        records.append(record)
    damaged = {each.location.path for each in records if each.location.row is None}
    return [r for r in records if r.location.row is None or r.location.path not in damaged]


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
