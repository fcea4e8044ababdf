"""Rows of a source so large that each task is fetched only when the trainer reads its row."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import blocking
from envserver_client.errors import RequestError
from envserver_client.results import Fields
from envserver_client.target import Target
from envserver_client.trl.tasks import ask_patiently, digest_of, keep_newest

_PLACEHOLDER = re.compile(r"<task (\d+) of (.+), not yet fetched>")
_MOST_DRAWS = 10_000


@dataclass(eq=False)
class Unfetched(Sequence[Fields]):
    """An environment's tasks, each with a placeholder for its id, its prompt and its digest."""

    name: str
    target: Target
    split: str | None
    level: int | None
    size: int
    skips_broken: bool
    _fetched: dict[int, Fields] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, position: Any) -> Any:
        text = f"<task {range(self.size)[position]} of {self.name}, not yet fetched>"
        return Fields(task_id=text, prompt=text, task_digest=text)

    def fetch(self, position: int) -> Fields:
        if position not in self._fetched:
            keep_newest(self._fetched, position, blocking(self._first_usable(position)))
        return self._fetched[position]

    async def _first_usable(self, position: int) -> Fields:
        """If the row is of no use, every rank draws the same other one."""
        dice = random.Random(position)
        for _ in range(_MOST_DRAWS):
            where = (self.split, self.level, position, position + 1)
            for task in await ask_patiently(self.target, "task_range", *where):
                if not (self.skips_broken and task.get("broken")):
                    return Fields(
                        task_id=task.task_id, prompt=task.prompt, task_digest=digest_of(task)
                    )
            position = dice.randrange(self.size)
        raise RequestError(f"Hardly any task of {self.name} can be used. See `envserver tasks`.")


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
