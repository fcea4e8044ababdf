"""The tasks of a large source, which are parsed only when somebody asks for them."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import overload

from envserver.environment.errors import UnknownTaskError
from envserver.environment.task import Task
from envserver.tasks.index import RowIndex

_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Listing(Sequence[Task]):
    """A row that turns out to be of no use keeps its position, so that no other task moves.

    Iterating skips it. Its position gives another task, which is the same in every process.
    """

    rows: RowIndex[Task]
    numbers: Sequence[int]
    accepts: Callable[[Task], bool]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Task]:
        return filter(None, map(self._task, self.numbers))

    @overload
    def __getitem__(self, position: int) -> Task: ...
    @overload
    def __getitem__(self, position: slice) -> "Listing": ...

    def __getitem__(self, position: int | slice) -> "Task | Listing":
        if isinstance(position, slice):
            return replace(self, numbers=self.numbers[position])
        if task := self._task(number := self.numbers[position]):
            return task
        # Not the next one, which after a long run of bad rows would be played far too often.
        dice = random.Random(number)
        drawn = (dice.choice(self.numbers) for _ in range(_DRAWS))
        for task in filter(None, map(self._task, itertools.chain(drawn, self.numbers))):
            return task
        raise UnknownTaskError("No row of this split and level can be used.")

    def ids(self) -> Iterator[str]:
        """Nothing is parsed, so some may yet be left out."""
        return map(self.rows.id_of, self.numbers)

    def levels(self) -> Iterator[int | None]:
        """Likewise."""
        return map(self.rows.level_of, self.numbers)

    def _number_of(self, task_id: str) -> int | None:
        number = self.rows.number_of(task_id)
        return number if number is not None and self._mask[number : number + 1] == b"\1" else None

    def with_id(self, task_id: str) -> Task | None:
        number = self._number_of(task_id)
        return None if number is None else self._task(number)

    def _task(self, number: int) -> Task | None:
        task = self.rows.task(number)
        return task if task and self.accepts(task) else None

    @functools.cached_property
    def _mask(self) -> bytearray:
        """Far smaller than a set."""
        mask = bytearray(max(self.numbers, default=0) + 1)
        for number in self.numbers:
            mask[number] = 1
        return mask


@dataclass(frozen=True, eq=False)
class ListingById(Mapping[str, Task]):
    listing: Listing

    def __len__(self) -> int:
        return len(self.listing)

    def __iter__(self) -> Iterator[str]:
        return (task.id for task in self.listing)

    def __getitem__(self, task_id: str) -> Task:
        if task := self.listing.with_id(task_id):
            return task
        raise KeyError(task_id)


def levels_by_id(tasks: Sequence[Task]) -> dict[str, int | None]:
    """It parses no row."""
    if isinstance(tasks, Listing):
        return dict(zip(tasks.ids(), tasks.levels(), strict=True))
    return {task.id: task.level for task in tasks}
