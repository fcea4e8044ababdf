"""Which tasks a command plays."""

from collections.abc import Sequence
from dataclasses import dataclass

from envserver.environment.catalog import Catalog
from envserver.environment.errors import UnknownTaskError
from envserver.protocol.requests import Reset


@dataclass(frozen=True)
class Selection:
    task_ids: Sequence[str] = ()
    split: str | None = None
    level: int | None = None
    count: int | None = None
    seed: int = 0

    def resets(self, catalog: Catalog, *, all_splits: bool) -> list[Reset]:
        """One for each task. With no split and no ids: the default split, or all of them."""
        if self.task_ids:
            tasks = [catalog.with_id(each, self.split, self.level) for each in self.task_ids]
        elif self.split is None and all_splits:
            tasks = list(catalog.across_splits(self.level).values())
        else:
            tasks = list(catalog.tasks(self.split, self.level))
        if not tasks:
            raise UnknownTaskError(f"No task is of level {self.level}.")
        return [
            Reset(task_id=task.id, split=self.split, level=self.level, seed=self.seed)
            for task in tasks[: self.count]
        ]
