"""Chooses what a learner plays next: its level by recent success, and tasks by their spread."""

import json
import math
import os
import random
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envserver_protocol.errors import EnvserverError

FORMAT = 1
# The share of draws from the levels below, so that those are not forgotten.
REVIEW = 0.15
# A task with no spread is still drawn now and then, since the learner changes.
LEAST_WEIGHT = 0.1
# How much a task's newest group counts against its earlier ones.
NEWEST = 0.5

_Share = Annotated[float, Field(ge=0, le=1)]


class _State(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    envserver_curriculum: int
    level: int | None = None
    groups: int = Field(default=0, ge=0)
    recent: list[_Share] = []
    """Each group's share of successes, since it came to this level."""
    spread: dict[str, _Share] = {}
    """By task."""


class Curriculum:
    """Moves up and down an environment's levels, and favours tasks that have something to teach.

    Args:
        path: A file that it is restored from, if that exists, and that `save` writes.
        window: How many groups at a level it takes to judge it.
        up_at, down_at: The shares of successes at which it moves.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        window: int = 16,
        up_at: float = 0.7,
        down_at: float = 0.2,
    ) -> None:
        if window < 1 or not 0 <= down_at < up_at <= 1:
            raise EnvserverError("A curriculum needs window >= 1 and 0 <= down_at < up_at <= 1.")
        self._path = None if path is None else Path(path).expanduser()
        self._window, self._up_at, self._down_at = window, up_at, down_at
        self._state = _read(self._path)
        self._level_of: dict[str, int] = {}
        self._tasks_at: dict[int, list[str]] = {}

    @property
    def level(self) -> int | None:
        """None until a new one has been offered tasks."""
        return self._state.level

    @property
    def groups(self) -> int:
        """How many it has learned from."""
        return self._state.groups

    def offer(self, levels: Mapping[str, int | None]) -> None:
        """The tasks to choose among, each with its level. None counts as the lowest."""
        if not levels:
            raise EnvserverError("A curriculum needs at least one task.")
        lowest = min(filter(None, levels.values()), default=1)
        self._level_of = {task_id: level or lowest for task_id, level in levels.items()}
        self._tasks_at = {level: [] for level in sorted(set(self._level_of.values()))}
        for task_id, level in self._level_of.items():
            self._tasks_at[level].append(task_id)
        self._settle()

    def withdraw(self, task_id: str) -> None:
        """Draws a broken task no more, unless it is the last. Its groups may still be recorded."""
        for level, tasks in list(self._tasks_at.items()):
            if tasks == [task_id] and len(self._tasks_at) > 1:
                del self._tasks_at[level]
                self._settle()
            elif len(tasks) > 1 and task_id in tasks:
                tasks.remove(task_id)

    def draw(self, seed: int | str) -> str:
        """A task's id. It changes nothing, so the same seed draws alike until the next `record`."""
        level = self._current_level()
        dice = random.Random(f"{seed} {self.groups}")
        below = [each for each in self._tasks_at if each < level]
        if below and dice.random() < REVIEW:
            level = dice.choice(below)
        while True:  # in proportion to the weights, with no pass over all the tasks
            task = dice.choice(self._tasks_at[level])
            if dice.random() < max(self._state.spread.get(task, 1.0), LEAST_WEIGHT):
                return task

    def record(self, task_id: str, rewards: Sequence[float], successes: int) -> None:
        """A group's rewards, without the unscored, and how many of those episodes succeeded."""
        level, state = self._current_level(), self._state
        if task_id not in self._level_of:
            raise EnvserverError(f"The curriculum was not offered the task {task_id!r}.")
        if not 0 <= successes <= len(rewards):
            raise EnvserverError(f"{len(rewards)} episodes cannot have {successes} successes.")
        if not all(map(math.isfinite, rewards)):
            raise EnvserverError(f"Rewards must be finite. Leave out the unscored: {rewards}.")
        if not rewards:
            return
        state.groups += 1
        if len(rewards) > 1:
            # Rewards from 0 to 1 deviate by a half at most.
            spread = min(2 * statistics.pstdev(rewards), 1.0)
            earlier = state.spread.get(task_id, spread)
            state.spread[task_id] = earlier + NEWEST * (spread - earlier)
        if self._level_of[task_id] == level:
            state.recent = [*state.recent, successes / len(rewards)][-self._window :]
            self._move_if_due(level)

    def save(self) -> None:
        """Replaces its file in one step. With no path, it does nothing."""
        if self._path is None:
            return
        unfinished = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with unfinished.open("w", encoding="utf-8") as file:
                file.write(self._state.model_dump_json(indent=1) + "\n")
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self._path)
        except OSError as error:
            raise EnvserverError(f"Cannot write {self._path}: {error.strerror}.") from error

    def _settle(self) -> None:
        """At the highest level with tasks that it has reached."""
        lowest = min(self._tasks_at)
        reached = self._state.level or lowest
        self._move_to(max((each for each in self._tasks_at if each <= reached), default=lowest))

    def _current_level(self) -> int:
        if not self._tasks_at or self._state.level is None:
            raise EnvserverError("The curriculum has no tasks yet. Call `offer` first.")
        return self._state.level

    def _move_if_due(self, level: int) -> None:
        if len(self._state.recent) < self._window:
            return
        success = statistics.fmean(self._state.recent)
        if success >= self._up_at:
            self._move_to(min((each for each in self._tasks_at if each > level), default=level))
        elif success <= self._down_at:
            self._move_to(max((each for each in self._tasks_at if each < level), default=level))

    def _move_to(self, level: int) -> None:
        if level != self._state.level:
            self._state.level, self._state.recent = level, []


class _Format(BaseModel):
    envserver_curriculum: int


def _read(path: Path | None) -> _State:
    try:
        if path is None or not path.exists():
            return _State(envserver_curriculum=FORMAT)
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        if (number := _Format.model_validate_json(text).envserver_curriculum) > FORMAT:
            raise EnvserverError(f"{path} has format {number}. Upgrade envserver.")
        return _State.model_validate_json(text)
    except OSError as error:
        raise EnvserverError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise EnvserverError(f"{path} is not a curriculum: it is not text.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise EnvserverError(f"{path} is not a curriculum, or is damaged. {cause}.") from error
