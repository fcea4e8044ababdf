"""An environment's tasks, and which of them a reset asks for."""

import contextlib
import difflib
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from envserver.environment.base import Environment
from envserver.environment.errors import DefinitionError, UnknownTaskError
from envserver.environment.task import Task, TaskQuery, version_of
from envserver.tasks.source import TaskFileError, TaskSource


class Catalog:
    """Its lookups raise UnknownTaskError, with what there is to choose from."""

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
        self.splits = [split for split in environment.splits if self._load(split, None)]
        """Those that have tasks. The first is the default."""
        named = dict.fromkeys(source.splits.values() if source else ())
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
    def left_out(self) -> Mapping[str, str]:
        """Why each task that the user has asked for is not offered."""
        if self._only is None:
            return self.source.left_out if self.source else {}
        broken, offered = self.source.left_out if self.source else {}, self.across_splits()
        return {
            task_id: broken.get(task_id, "It has changed or gone since it was checked.")
            for task_id in self._only
            if task_id not in offered
        }

    def tasks(self, split: str | None = None, level: int | None = None) -> Sequence[Task]:
        split = self.splits[0] if split is None else split
        if split not in self.splits:
            raise UnknownTaskError(
                f"The split {split!r} has no tasks. Choose from: {', '.join(self.splits)}."
            )
        if tasks := self._load(split, level):
            return tasks
        levels = sorted({task.level for task in self.tasks(split) if task.level is not None})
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
        # Comparing with every id of a large set would hold up the server.
        sample = list(itertools.islice(self.across_splits(), 2000))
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
            index: dict[str, Task] = {}
            for task in itertools.chain(*lists):
                index.setdefault(task.id, task)
            self._indexed[split, level] = index
        return self._indexed[split, level]

    def _load(self, split: str, level: int | None) -> Sequence[Task]:
        if (split, level) not in self._loaded:
            offered = self._environment.tasks(TaskQuery(split, level, self.source))
            if not isinstance(offered, Sequence) or not all(isinstance(t, Task) for t in offered):
                name = self._environment.__name__
                raise DefinitionError(f"{name}.tasks must return a list of Task objects.")
            tasks = [task for task in offered if self._fits(task, split, level)]
            if self._only is not None:
                tasks = [task for task in tasks if self.has_version(task, self._only.get(task.id))]
            for task_id, count in Counter(task.id for task in tasks).most_common(1):
                if count > 1:
                    name = self._environment.__name__
                    raise DefinitionError(f"{name} has {count} tasks with the id {task_id!r}.")
            self._loaded[split, level] = tasks
        return self._loaded[split, level]

    def _fits(self, task: Task, split: str, level: int | None) -> bool:
        # A parser that forgets `row.split` must not put the user's test rows in training.
        own = task.split or (self.source.splits.get(task.id) if self.source else None)
        return own in (None, split) and (level is None or task.level in (None, level))


def _spellings_of_folder(source: Path) -> list[Path]:
    folder = source if source.is_dir() else source.parent
    return [folder, Path(os.path.abspath(folder)), folder.resolve()]
