"""Which task and seed each group of a run plays."""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from envserver.rollout.policy import Rollout
from envserver.rollout.selection import Selection
from envserver_client import AsyncEnv
from envserver_client.background import awaiting
from envserver_client.broken import skipping_notice
from envserver_client.large_splits import LargeSplit
from envserver_protocol.curriculum import Curriculum
from envserver_protocol.errors import EnvserverError

logger = logging.getLogger(__name__)


class Plan(Protocol):
    @property
    def numbers(self) -> Sequence[int]:
        """Of the groups to play."""

    async def task_and_seed(self, number: int) -> tuple[str, int] | None:
        """Asked once for each group, as it starts. None if the group is to be skipped."""

    def learn(self, group: Sequence[Rollout]) -> None: ...


@dataclass(frozen=True)
class InOrder:
    tasks: Sequence[tuple[str, str]]
    """The id and the prompt of each."""
    seed: int
    numbers: Sequence[int]
    """A broken task keeps its place in `tasks`, so that an interrupted run is still the same."""

    async def task_and_seed(self, number: int) -> tuple[str, int]:
        return self.tasks[number][0], self.seed

    def learn(self, group: Sequence[Rollout]) -> None:
        pass


@dataclass(frozen=True)
class OnDemand:
    """In order too, but a group's number is its row's, which is parsed only as the group starts."""

    large: LargeSplit
    seed: int

    @property
    def numbers(self) -> Sequence[int]:
        return range(self.large.size)

    async def task_and_seed(self, number: int) -> tuple[str, int] | None:
        task = await awaiting(self.large.at(number))
        return (task["task_id"], self.seed) if task else None

    def learn(self, group: Sequence[Rollout]) -> None:
        pass


@dataclass(frozen=True)
class ByCurriculum:
    curriculum: Curriculum
    groups: int
    seed: int
    large: LargeSplit | None = None

    @property
    def numbers(self) -> Sequence[int]:
        return range(self.groups)

    async def task_and_seed(self, number: int) -> tuple[str, int]:
        """A task comes up many times, so each time it gets a new seed."""
        draw = f"{self.seed} {number}"
        dice = random.Random(f"{draw} after {self.curriculum.groups}")
        task = await awaiting(self.large.drawn_by(self.curriculum, draw)) if self.large else None
        return task["task_id"] if task else self.curriculum.draw(draw), dice.getrandbits(31)

    def learn(self, group: Sequence[Rollout]) -> None:
        rewards = [each.reward for each in group if each.reward is not None]
        self.curriculum.record(group[0].task_id, rewards, sum(each.success for each in group))
        if any(each.broken_task for each in group):
            self.curriculum.withdraw(group[0].task_id)
        self.curriculum.save()


async def plan_on(server: AsyncEnv, selection: Selection, curriculum: Curriculum | None) -> Plan:
    if curriculum is None:
        large = None if selection.count else await selection.large_split_on(server)
        return OnDemand(large, selection.seed) if large else await in_order(server, selection)
    if selection.level is not None:
        raise EnvserverError("A curriculum chooses the level. Give one or the other.")
    if large := await selection.large_split_on(server):
        levels = await awaiting(large.levels())
    else:
        tasks = await replace(selection, count=None).tasks_on(server)
        worthy = (tasks[number] for number in _worth_playing(tasks, selection))
        levels = {task["task_id"]: task.get("level") for task in worthy}
    curriculum.offer(levels)
    curriculum.save()  # a path that cannot be written should fail before anything is played
    return ByCurriculum(curriculum, selection.count or len(levels), selection.seed, large)


async def in_order(server: AsyncEnv, selection: Selection) -> InOrder:
    tasks = await selection.tasks_on(server)
    listed = [(task["task_id"], task["prompt"]) for task in tasks]
    return InOrder(listed, selection.seed, _worth_playing(tasks, selection))


def _worth_playing(tasks: Sequence[Mapping[str, Any]], selection: Selection) -> Sequence[int]:
    """Broken tasks are played only if they are named or there is no other. That says why."""
    numbers = [number for number, task in enumerate(tasks) if not task.get("broken")]
    if selection.task_ids or len(numbers) in (0, len(tasks)):
        return range(len(tasks))
    logger.warning("%s", skipping_notice(tasks))
    return numbers
