"""Which tasks a command plays."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envserver.environment.catalog import Catalog
from envserver.environment.errors import UnknownTaskError
from envserver_client import AsyncEnv
from envserver_client.background import awaiting
from envserver_client.large_splits import LargeSplit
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
        ids: Iterable[str]
        if self.task_ids:
            ids = [catalog.with_id(each, self.split, self.level).id for each in self.task_ids]
        elif self.count is None:
            ids = catalog.ids(self.split, self.level)
        elif self.split is None:  # parsed, so that none of these turns out to be left out
            ids = catalog.across_splits(self.level)
        else:
            ids = (task.id for task in catalog.tasks(self.split, self.level))
        resets = [
            Reset(task_id=each, split=self.split, level=self.level, seed=self.seed)
            for each in itertools.islice(ids, self.count)
        ]
        if not resets:
            raise UnknownTaskError(f"No task is of level {self.level}.")
        return resets

    async def split_on(self, server: AsyncEnv) -> str | None:
        """None for tasks that are only named, since they may be of several."""
        return self.split if self.split or self.task_ids else (await server.splits())[0]

    async def large_split_on(self, server: AsyncEnv) -> LargeSplit | None:
        """None if it names its tasks, or if they are few enough to be listed."""
        if self.task_ids:
            return None
        return await awaiting(LargeSplit.of(server._connection.target, self.split, self.level))

    async def tasks_on(self, server: AsyncEnv) -> Sequence[Mapping[str, Any]]:
        """As the server lists them. With no split and no ids, those of the default split."""
        if not self.task_ids:
            return await server._first_tasks(self.split, self.level, self.count)
        wanted = self.task_ids[: self.count]
        known = await server._tasks_with_ids(wanted, self.split)
        # The reset explains an unknown id better than we could.
        return [known.get(each, {"task_id": each, "prompt": ""}) for each in wanted]
