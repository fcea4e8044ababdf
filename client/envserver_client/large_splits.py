"""A split with so many tasks that a client fetches each only as it is played."""

import asyncio
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from envserver_client.errors import RequestError, UnavailableError, UnreachableError
from envserver_client.results import Fields
from envserver_client.server import TASKS_A_PAGE
from envserver_client.target import Target

if TYPE_CHECKING:
    from envserver_protocol.curriculum import Curriculum

PATIENCE_S = 120
MOST_DRAWS = 10_000
NONE_USABLE = "Hardly any task can be used. `envserver tasks` says why."
_IDS_A_PAGE = 20_000


@dataclass(frozen=True)
class LargeSplit:
    """Its methods run on the background loop."""

    target: Target
    split: str
    level: int | None
    size: int
    """With the rows that will turn out to be of no use."""
    skips_broken: bool

    @classmethod
    async def of(
        cls, target: Target, split: str | None, level: int | None, *, skips_broken: bool = True
    ) -> Self | None:
        """None unless listing the tasks would have the server parse many rows."""
        server = await target.server()
        split = split or (await server.splits())[0]
        offered = await server.num_tasks(split, level)
        if not offered.get("on_demand") or offered["num_tasks"] <= TASKS_A_PAGE:
            return None
        return cls(target, split, level, offered["num_tasks"], skips_broken)

    async def at(self, position: int) -> Fields | None:
        """None if that row is of no use."""
        where = (self.split, self.level, position, position + 1)
        listed = await ask_patiently(self.target, "task_range", *where)
        return next(filter(self._is_usable, listed), None)

    async def levels(self) -> dict[str, int | None]:
        """By id, for a curriculum. The server parses no row for it."""
        levels: dict[str, int | None] = {}
        for start in range(0, self.size, _IDS_A_PAGE):
            where = (self.split, start, start + _IDS_A_PAGE)
            levels |= await ask_patiently(self.target, "levels", *where)
        return levels

    async def drawn_by(self, curriculum: "Curriculum", seed: int | str) -> Fields:
        """It withdraws no task, since the ranks that read other rows would keep it."""
        for attempt in range(MOST_DRAWS):
            task_id = curriculum.draw(f"{seed} {attempt}")
            task: Fields | None = await ask_patiently(self.target, "task", task_id, self.split)
            if task and self._is_usable(task):
                return task
        raise RequestError(NONE_USABLE)

    def _is_usable(self, task: Fields) -> bool:
        return not (self.skips_broken and task.get("broken"))


async def ask_patiently(target: Target, method: str, *arguments: object) -> Any:
    """Calls a method of its `Server`. A restart of that must not stop the work."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return await getattr(await target.server(), method)(*arguments)
        except (UnreachableError, UnavailableError):
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(1)
