"""An environment's tasks, and which of them a reset asks for."""

import asyncio
import contextlib
import difflib
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from envserver.environment.base import Environment
from envserver.environment.errors import DefinitionError, UnknownTaskError
from envserver.environment.listing import Listing, ListingById
from envserver.environment.task import Task, TaskQuery, version_of
from envserver.tasks.index import RowIndex
from envserver.tasks.source import SMALL_ROWS, IndexedTasks, TaskFileError, TaskSource

# Of the rows that a large source leaves out, at the start.
MOST_NAMED = 20

T = TypeVar("T")


class Catalog:
    """Its lookups raise UnknownTaskError, with what there is to choose from.

    For a large source, `tasks` is a `Listing` and `across_splits` a `ListingById`. Going through
    either parses every row, so take a slice or look up an id.
    """

    def __init__(
        self,
        environment: type[Environment[Any]],
        source: TaskSource | None,
        only: Mapping[str, str] | None = None,
        folder: Path | None = None,
    ) -> None:
        """`only` has the version of each task to keep, by id. `folder` is the environment's."""
        self.source = source
        self._roots = [
            *(_spellings_of_folder(Path(source.path)) if source else ()),
            *filter(None, [folder]),
        ]
        self._only = only
        self._environment = environment
        self._loaded: dict[tuple[str, int | None], Sequence[Task]] = {}
        self._indexed: dict[tuple[str | None, int | None], Mapping[str, Task]] = {}
        self._rows: list[RowIndex[Task]] = []
        self.splits = [split for split in environment.splits if self._load(split, None)]
        """Those that have tasks. The first is the default."""
        named = dict.fromkeys(source.splits.values() if source else ())
        named |= dict.fromkeys(split for rows in self._rows for split in rows.splits)
        self.splits += [s for s in named if s not in environment.splits and self._load(s, None)]
        if source is not None and not source.was_read:
            raise DefinitionError(
                f"{environment.__name__} does not read --tasks. In its `tasks`, return "
                "`query.source.load(parse)` when `query.source` is set."
            )
        if source is not None and source.left_out and not self.splits and not only:
            raise TaskFileError(" ".join(list(source.left_out.values())[:10]))
        if only and not self.splits:
            raise DefinitionError(
                f"{environment.__name__} has none of the listed tasks as they were checked. "
                "Run `envserver check` again."
            )
        if not self.splits:
            splits = ", ".join(environment.splits)
            raise DefinitionError(f"{environment.__name__} has no task in any split ({splits}).")

    def version_of(self, task: Task) -> str:
        """It stays the same when the tasks' folder or the environment's is moved."""
        return version_of(task, self._roots)

    def has_version(self, task: Task, stored: str | None) -> bool:
        """Release 0.1.0 stored versions with whole paths."""
        return stored == self.version_of(task) or stored == version_of(task)

    @property
    def is_on_demand(self) -> bool:
        """Whether its tasks are parsed only when they are asked for."""
        return any(isinstance(self._load(split, None), Listing) for split in self.splits)

    async def off_loop(self, look_up: Callable[[], T]) -> T:
        """Calls it in a thread if it may have to parse rows, of which one can take seconds."""
        return await asyncio.to_thread(look_up) if self._rows else look_up()

    def versions(self, version: Callable[[Task], str] | None = None) -> list[str]:
        """Of every task. For a large source, a hash of its rows and options stands for them."""
        if self.is_on_demand:
            columns = self.source.columns if self.source else {}
            options = [*columns.items(), *(self._only or {}).items()]
            return [*(rows.digest for rows in self._rows), *map(repr, options)]
        return list(map(version or self.version_of, self.across_splits().values()))

    @property
    def left_out(self) -> Mapping[str, str]:
        """Why each task that the user has asked for is not offered, as far as that is known."""
        return dict(self.each_left_out())

    def each_left_out(self) -> Iterator[tuple[str, str]]:
        broken = itertools.chain(
            self.source.left_out.items() if self.source else (),
            *(rows.left_out() for rows in self._rows),
        )
        if self._only is None:
            return broken
        reasons = {name: reason for name, reason in broken if name in self._only}
        offered = set(self.ids()) - (reasons.keys() if self.is_on_demand else set())
        return (
            (task_id, reasons.get(task_id, "It has changed or gone since it was checked."))
            for task_id in self._only
            if task_id not in offered
        )

    def notes(self) -> Iterator[str]:
        """What the user is told at the start."""
        is_cut = self.is_on_demand and self._only is None
        for name, reason in itertools.islice(self.each_left_out(), MOST_NAMED if is_cut else None):
            yield f"Left out: {name}. {reason}"
        if is_cut and (more := sum(r.count_left_out() for r in self._rows) - MOST_NAMED) > 0:
            yield f"Left out: {more} more rows. `envserver tasks` names them."

    def ids(self, split: str | None = None, level: int | None = None) -> Iterator[str]:
        """With no split, those of all. It parses no row, so some may yet be left out."""
        tasks = self._by_id(split, level)
        return tasks.listing.ids() if isinstance(tasks, ListingById) else iter(tasks)

    def tasks(self, split: str | None = None, level: int | None = None) -> Sequence[Task]:
        split = self.splits[0] if split is None else split
        if split not in self.splits:
            raise UnknownTaskError(
                f"The split {split!r} has no tasks. Choose from: {', '.join(self.splits)}."
            )
        if tasks := self._load(split, level):
            return tasks
        if isinstance(tasks := self.tasks(split), Listing):
            levels = sorted(tasks.rows.levels(split))
        else:
            levels = sorted({task.level for task in tasks if task.level is not None})
        hint = f" Choose from: {', '.join(map(str, levels))}." if levels else ""
        raise UnknownTaskError(f"The split {split!r} has no tasks of level {level}.{hint}")

    def across_splits(self, level: int | None = None) -> Mapping[str, Task]:
        """By id."""
        return self._by_id(None, level)

    def with_id(self, task_id: str, split: str | None = None, level: int | None = None) -> Task:
        if task := self._by_id(split, level).get(task_id):
            return task
        if task_id in self.across_splits():
            raise UnknownTaskError(f"The task {task_id!r} is of another split or level.")
        if any(rows.number_of(task_id) is not None for rows in self._rows):
            raise UnknownTaskError(f"The task {task_id!r} is left out. `envserver tasks` says why.")
        # Comparing with every id of a large set would hold up the server.
        sample = list(itertools.islice(self.ids(), 2000))
        near = difflib.get_close_matches(task_id, sample, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"The first is {sample[0]!r}."
        raise UnknownTaskError(f"No task has the id {task_id!r}. {hint}")

    def split_of(self, task: Task, level: int | None) -> str | None:
        """Its own, or else the first that offers it, as `with_id` searches them."""
        offering = (
            split
            for split in self.splits
            if self._load(split, level) and task.id in self._by_id(split, level)
        )
        return task.split or next(offering, None)

    def candidates(self, task_id: str, split: str | None, level: int | None) -> Iterator[Task]:
        """Every task that an earlier episode with this id, split and level may have played."""
        for each_split, each_level in itertools.product((split, None), (level, None)):
            with contextlib.suppress(UnknownTaskError):
                if task := self._by_id(each_split, each_level).get(task_id):
                    yield task

    def at(self, index: int, split: str | None = None, level: int | None = None) -> Task:
        tasks = self.tasks(split, level)
        if not 0 <= index < len(tasks):
            raise UnknownTaskError(f"The index {index} is outside 0 to {len(tasks) - 1}.")
        return tasks[index]

    def _by_id(self, split: str | None, level: int | None) -> Mapping[str, Task]:
        if (split, level) not in self._indexed:
            if split is None:
                lists = [self._load(each, level) for each in self.splits]
            else:
                lists = [self.tasks(split, level)]
            self._indexed[split, level] = self._joined(lists, level)
        return self._indexed[split, level]

    def _joined(self, lists: Sequence[Sequence[Task]], level: int | None) -> Mapping[str, Task]:
        """`lists` are those of one split, or of all."""
        listings = [each for each in lists if isinstance(each, Listing)]
        if len(listings) == len(lists) == 1:
            return ListingById(listings[0])
        if len(listings) == len(lists) > 0 and len(self._rows) == 1:
            return ListingById(self._listing(self._rows[0], self.splits, level))
        by_id: dict[str, Task] = {}
        for task in itertools.chain(*lists):
            by_id.setdefault(task.id, task)
        return by_id

    def _load(self, split: str, level: int | None) -> Sequence[Task]:
        if (split, level) not in self._loaded:
            offered = self._environment.tasks(TaskQuery(split, level, self.source))
            if isinstance(offered, IndexedTasks):
                self._rows += [] if offered.rows in self._rows else [offered.rows]
                listing = self._listing(offered.rows, [split], level)
                # A short list of sound tasks is compared with the source at once.
                is_short = self._only is not None and len(self._only) <= SMALL_ROWS
                self._loaded[split, level] = list(listing) if is_short else listing
            else:
                self._loaded[split, level] = self._chosen_from(offered, split, level)
        return self._loaded[split, level]

    def _listing(self, rows: RowIndex[Task], splits: list[str], level: int | None) -> Listing:
        numbers: Sequence[int] = rows.numbers(splits, level)
        if self._only is not None:
            listed = set(map(rows.number_of, self._only))
            numbers = [number for number in numbers if number in listed]
        return Listing(rows, numbers, self._is_listed)

    def _chosen_from(self, offered: object, split: str, level: int | None) -> Sequence[Task]:
        name = self._environment.__name__
        if not isinstance(offered, Sequence) or not all(isinstance(t, Task) for t in offered):
            raise DefinitionError(f"{name}.tasks must return a list of Task objects.")
        tasks = [t for t in offered if self._fits(t, split, level) and self._is_listed(t)]
        for task_id, count in Counter(task.id for task in tasks).most_common(1):
            if count > 1:
                raise DefinitionError(f"{name} has {count} tasks with the id {task_id!r}.")
        return tasks

    def _is_listed(self, task: Task) -> bool:
        return self._only is None or self.has_version(task, self._only.get(task.id))

    def _fits(self, task: Task, split: str, level: int | None) -> bool:
        # A parser that forgets `row.split` must not put the user's test rows in training.
        own = task.split or (self.source.splits.get(task.id) if self.source else None)
        return own in (None, split) and (level is None or task.level in (None, level))


def _spellings_of_folder(source: Path) -> list[Path]:
    folder = source if source.is_dir() else source.parent
    return [folder, Path(os.path.abspath(folder)), folder.resolve()]
