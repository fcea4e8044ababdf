"""Which tasks a command plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envserver.environment.catalog import Catalog
from envserver.environment.errors import UnknownTaskError
from envserver_client import AsyncEnv
from envserver_protocol.requests import Reset


@dataclass(frozen=True)
class Selection:
    task_ids: Sequence[str] = ()
    split: str | None = None
    level: int | None = None
    count: int | None = None
    seed: int = 0

    def resets(self, catalog: Catalog) -> list[Reset]:
        """One for each task. With no split and no ids, those of all splits."""
        if self.task_ids:
            tasks = [catalog.with_id(each, self.split, self.level) for each in self.task_ids]
        elif self.split is None:
            tasks = list(catalog.across_splits(self.level).values())
        else:
            tasks = list(catalog.tasks(self.split, self.level))
        if not tasks:
            raise UnknownTaskError(f"No task is of level {self.level}.")
        return [
            Reset(task_id=task.id, split=self.split, level=self.level, seed=self.seed)
            for task in tasks[: self.count]
        ]

    async def tasks_on(self, server: AsyncEnv) -> Sequence[Mapping[str, Any]]:
        """As the server lists them. With no split and no ids, those of the default split."""
        if not self.task_ids:
            return (await server.tasks(self.split, self.level))[: self.count]
        splits = [self.split] if self.split else await server.splits()
        known = {task["task_id"]: task for split in splits for task in await server.tasks(split)}
        # The reset explains an unknown id better than we could.
        wanted = self.task_ids[: self.count]
        return [known.get(each, {"task_id": each, "prompt": ""}) for each in wanted]
