"""Rows of a source so large that each task is fetched only when the trainer reads its row."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import blocking
from envserver_client.errors import RequestError
from envserver_client.large_splits import MOST_DRAWS, NONE_USABLE, LargeSplit
from envserver_client.results import Fields
from envserver_client.training.messages import TaskPrompt
from envserver_client.training.tasks import digest_of, keep_newest

_PLACEHOLDER = re.compile(r"<task (\d+) of (.+), not yet fetched>")


@dataclass(eq=False)
class Unfetched(Sequence[Fields]):
    """An environment's tasks, each with a placeholder for its id, its prompt and its digest."""

    name: str
    split: LargeSplit
    _fetched: dict[int, Fields] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.split.size

    def __getitem__(self, position: Any) -> Any:
        text = f"<task {range(len(self))[position]} of {self.name}, not yet fetched>"
        return Fields(task_id=text, prompt=text, task_digest=text)

    def fetch(self, position: int) -> Fields:
        if position not in self._fetched:
            keep_newest(self._fetched, position, blocking(self._first_usable(position)))
        return self._fetched[position]

    async def _first_usable(self, position: int) -> Fields:
        """If the row is of no use, every rank draws the same other one."""
        dice = random.Random(position)
        for _ in range(MOST_DRAWS):
            if task := await self.split.at(position):
                prompt = TaskPrompt.of(task)
                return Fields(task_id=prompt.task_id, prompt=prompt, task_digest=digest_of(task))
            position = dice.randrange(len(self))
        raise RequestError(f"{self.name}: {NONE_USABLE}")


@dataclass(frozen=True)
class Fetching:
    """A dataset's transform. Each cell says what it stands for, so a column can be read alone."""

    sources: Mapping[str, Unfetched]

    def __call__(self, columns: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        return {
            name: [self.filled(name, cell) for cell in cells] for name, cells in columns.items()
        }

    def filled(self, column: str, cell: Any) -> Any:
        if column == "prompt" and isinstance(cell, list):
            return [{**m, "content": self.filled(column, m["content"])} for m in cell]
        if isinstance(cell, str) and (found := _PLACEHOLDER.fullmatch(cell)):
            return self.sources[found[2]].fetch(int(found[1])).get(column, cell)
        return cell
