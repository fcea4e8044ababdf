"""Adds a record to each of many stored episodes. What is done stays if it is interrupted."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from envserver.episodes.host.data_folder import prepare_data_folder
from envserver.journal import Trajectory
from envserver.journal.records import Regrade, Relabel
from envserver.lake import Lake, LakeError
from envserver.lake.location import adopt, lake_of
from envserver.lake.store.files import Store
from envserver.lake.upkeep import journal_with_listing, keep_up
from envserver.rollout.pool import map_concurrently
from envserver_protocol.errors import EnvserverError

MOVED_EVERY = 5000


@dataclass
class Amended:
    episodes: int = 0
    changed: int = 0
    """Those whose reward or weight is not what it was."""
    skipped: Counter[str] = field(default_factory=Counter)
    """By the reason."""


class Amender:
    def __init__(self, data: Path, location: str | None, condition: str) -> None:
        """Raises LakeError if no episode meets the condition."""
        with Lake(data, location) as lake:
            rows = lake.sql(f"SELECT trajectory_id FROM episodes WHERE {condition} ORDER BY 1")
        self.ids: list[str] = [row["trajectory_id"] for row in rows]
        if not self.ids:
            raise LakeError("No graded episode matches the filter.")
        self._data = prepare_data_folder(data)
        adopt(self._data, location)
        self._store = Store(lake_of(self._data))
        self.journal = journal_with_listing(self._data, self._store)

    async def amend_all(
        self,
        make: Callable[[Trajectory], Awaitable[Regrade | Relabel]],
        at_once: int,
        advance: Callable[[], None],
    ) -> Amended:
        amended = Amended()

        async def amend(trajectory_id: str) -> None:
            try:
                trajectory = self.journal.read(trajectory_id)
                record = await make(trajectory)
            except EnvserverError as error:
                amended.skipped[str(error)] += 1
            else:
                self.journal.reopen(trajectory_id).amend(record)
                amended.episodes += 1
                amended.changed += _differs(record, trajectory)
            advance()
            await asyncio.sleep(0)  # so that Ctrl-C is heard

        for start in range(0, len(self.ids), MOVED_EVERY):
            await map_concurrently(amend, self.ids[start : start + MOVED_EVERY], at_once)
            keep_up(self._data, self._store, quiet_s=0)
        return amended


def _differs(record: Regrade | Relabel, before: Trajectory) -> bool:
    if isinstance(record, Relabel):
        return record.weight != before.weight
    return not before.grades or abs(record.score.reward - before.grades[-1].score.reward) > 1e-9
