"""Samples stored episodes for training, by priority and age."""

import contextlib
from collections.abc import Mapping
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np

from envserver.lake.errors import LakeError, require_type
from envserver.lake.export.source import Source
from envserver.lake.store.rows import Row, as_json

Numbers = np.ndarray[Any, np.dtype[np.float64]]
SURPRISE = "(abs(reward - avg(reward) OVER (PARTITION BY environment, task_id)) + 0.05) * weight"
"""How far a reward is from its task's mean, so that an episode that went as usual counts least."""


class ReplayBuffer:
    """From `Lake.replay_buffer`. It holds only ids and numbers, and reads an episode when drawn."""

    def __init__(
        self, source: Source, priority: str, half_life: timedelta | None, seed: int | None
    ) -> None:
        require_type("priority", priority, str, "SQL")
        require_type("half_life", half_life, timedelta | None, "a timedelta")
        require_type("seed", seed, Integral | None, "a whole number")
        if seed is not None and seed < 0:
            raise LakeError(f"A seed must not be negative, as {seed} is.")
        if half_life is not None and half_life <= timedelta():
            raise LakeError("The half-life must be above 0, or None to ignore age.")
        self._source = source
        self._priority = priority
        self._half_life = half_life
        self._dice = np.random.default_rng(seed)
        self._updated: dict[str, float] = {}
        self.refresh()

    def __len__(self) -> int:
        return len(self._ids)

    def refresh(self) -> None:
        """Take in the episodes that have ended since. Priorities from `update` stay."""
        query = f"""
            SELECT trajectory_id, ({self._priority}\n)::DOUBLE AS priority, epoch(started) AS begun
            FROM episodes WHERE {self._source.condition} AND reward IS NOT NULL ORDER BY 1
        """
        columns: Any = self._source.tables.run(lambda db: db.sql(query).to_arrow_table())
        self._ids = columns["trajectory_id"].to_numpy().astype("S")
        self._priorities = _checked(columns["priority"].fill_null(0).to_numpy())
        self._started = columns["begun"].to_numpy()
        self.update(self._updated)

    def update(self, priorities: Mapping[str, float]) -> None:
        """By trajectory id, such as each one's last loss. 0 means that it is never drawn."""
        require_type("priorities", priorities, Mapping, "a dict by trajectory id")
        for given in priorities:
            require_type("priorities", given, str, "keyed by trajectory ids")
        for trajectory_id, priority in zip(
            priorities, _checked([*priorities.values()]), strict=True
        ):
            index = np.searchsorted(self._ids, key := trajectory_id.encode())
            if index < len(self) and self._ids[index] == key:
                self._priorities[index] = self._updated[trajectory_id] = priority

    def sample(self, count: int) -> list[Row]:
        """With replacement. Each has `messages`, `tools`, `reward`, and its `probability`."""
        require_type("count", count, Integral, "a whole number")
        rows: list[Row] = []
        while len(rows) < count:
            chances = self._chances()
            for index in self._dice.choice(len(self), count - len(rows), p=chances):
                if row := self._read(self._ids[index].decode()):
                    rows.append(row | {"probability": float(chances[index])})
                else:
                    self._priorities[index] = 0
        return rows

    def _chances(self) -> Numbers:
        drawable = self._priorities > 0
        if not drawable.any():
            raise LakeError("The replay buffer has no scored episode with a priority above 0.")
        chances = self._priorities / self._priorities.max()
        if self._half_life is not None:
            # From the newest, or an old lake's would all round to 0.
            ages = np.maximum(self._started[drawable].max() - self._started, 0)
            chances = chances * 0.5 ** (ages / self._half_life.total_seconds())
        return np.asarray(chances / chances.sum())

    def _read(self, trajectory_id: str) -> Row | None:
        if (conversation := self._source.conversation(trajectory_id)) is None:
            return None
        trajectory = conversation.trajectory
        return {
            "messages": conversation.before(len(conversation.turns)),
            "tools": as_json(conversation.tools),
            **trajectory.start.model_dump(
                include={"trajectory_id", "environment", "task_id", "seed"}
            ),
            "reward": trajectory.grades[-1].score.reward,
            "weight": trajectory.weight,
            "model_calls": [call.model_dump() for call in trajectory.model_calls],
        }


def _checked(priorities: Any) -> Numbers:
    with contextlib.suppress(TypeError, ValueError):
        numbers = np.array(priorities, dtype=float)
        if numbers.ndim == 1 and np.all(np.isfinite(numbers) & (numbers >= 0)):
            return numbers
    raise LakeError("A priority must be a finite number, and not negative.")
