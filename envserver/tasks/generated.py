"""Tasks that a generator makes only when they are asked for."""

import functools
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from envserver.tasks.index import RowIndex
from envserver.tasks.source import IndexedTasks

MOST_KEPT = 1024

T = TypeVar("T")


def generated_tasks(
    make: Callable[[str, int, str], T | None],
    kinds: Sequence[str],
    counts: Mapping[str, int],
    version: str,
) -> Sequence[T]:
    """For `Environment.tasks`, which must return the same result each time, and as it is.

    Each kind has `counts[split]` tasks in each split, numbered on from one split to the next.
    `make(kind, index, split)` gives the task with the id `KIND/INDEX`, or None if there is none.
    Any thread may call it. Change `version` when its tasks change.
    """
    rows = _Generated(make, kinds, counts, version)
    every = range(len(kinds) * sum(counts.values()))
    return IndexedTasks(rows, lambda: [task for task in map(rows.task, every) if task is not None])


class _Generated(RowIndex[T]):
    """The kinds take turns, so that the first few tasks are all of different ones."""

    def __init__(
        self,
        make: Callable[[str, int, str], T | None],
        kinds: Sequence[str],
        counts: Mapping[str, int],
        version: str,
    ) -> None:
        self.digest = repr((version, kinds, counts))
        self._make = functools.lru_cache(MOST_KEPT)(make)
        self._kinds = kinds
        self._split_of = [split for split, count in counts.items() for _ in range(count)]
        self._groups, start = {}, 0
        for split, count in counts.items():
            self._groups[split, None] = array("I", range(start, start + count * len(kinds)))
            start += count * len(kinds)

    def number_of(self, task_id: str) -> int | None:
        kind, _, index = task_id.rpartition("/")
        if kind not in self._kinds or not index.isdecimal() or int(index) >= len(self._split_of):
            return None
        number = int(index) * len(self._kinds) + self._kinds.index(kind)
        return number if self.id_of(number) == task_id else None

    def id_of(self, number: int) -> str:
        index, kind = divmod(number, len(self._kinds))
        return f"{self._kinds[kind]}/{index}"

    def level_of(self, number: int) -> None:
        return None

    def task(self, number: int) -> T | None:
        index, kind = divmod(number, len(self._kinds))
        return self._make(self._kinds[kind], index, self._split_of[index])

    def left_out(self) -> Iterator[tuple[str, str]]:
        return iter(())

    def count_left_out(self) -> int:
        return 0
