"""Reward functions: one that grades single-turn completions, and one that masks the unscored."""

import asyncio
import copy
import inspect
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envserver_client.background import blocking
from envserver_client.connection import Connection
from envserver_client.errors import RequestError
from envserver_client.target import Target, Tasks
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.messages import as_messages, last_reply
from envserver_client.trl.playing import Ending, Play
from envserver_client.trl.reporting import FailureWatch, log_to_trl
from envserver_client.trl.restarts import supersede_rolled_back
from envserver_client.trl.rollout import Rollout, ending_of
from envserver_client.trl.tasks import TaskIndex, reset_arguments
from envserver_client.trl.trainer import calling_trainer

# More would only wait on the server, which grades one for each of its CPUs.
GRADED_AT_ONCE = 64
REMEMBERED_BATCHES = 4
ROW_COLUMNS = ("task_id", "task_digest", "seed")

Rewards = list[float | None]


class Reward:
    def __init__(self, name: str, target: Target, labels: Mapping[str, object]) -> None:
        self.__name__ = name
        self._target = target
        self._labels = labels
        self._failures = FailureWatch()
        self._tasks: TaskIndex | None = None
        self._turn = threading.Lock()
        self._recent: deque[tuple[tuple[object, object], Rewards]] = deque(
            maxlen=REMEMBERED_BATCHES
        )
        """`mask_unscored` asks about the same batch again, and must hear of the same episodes."""

    def __reduce__(self) -> tuple[object, ...]:
        return Reward, (self.__name__, self._target, self._labels)

    def __call__(self, completions: Sequence[Any], **batch: Any) -> Rewards:
        if "task_id" not in batch:
            raise RequestError("The dataset has no task_id column. Make it with `trl.dataset`.")
        question = (completions, [batch.get(column) for column in ROW_COLUMNS])
        with self._turn:
            # TRL gives every reward function the same list, and makes a new one for the next batch.
            for (earlier, was), rewards in self._recent:
                if earlier is completions and was == question:
                    return list(rewards)
            rewards = self._rewards(completions, batch)
            self._recent.append(((completions, copy.deepcopy(question)), rewards))
        return list(rewards)

    def grades(self, batch: Mapping[str, Any], number: int) -> bool:
        """In a mix, other environments' rows get None."""
        return "environment" not in batch or batch["environment"][number] == self.__name__

    def _rewards(self, completions: Sequence[Any], batch: Mapping[str, Any]) -> Rewards:
        caller = calling_trainer()
        found = caller.labels(batch.get("trainer_state"))
        supersede_rolled_back(self._target, caller.trainer, {**found, **self._labels})
        endings = blocking(self._grade(completions, batch, found))
        log_to_trl(batch, [(self.__name__, ending) if ending else None for ending in endings])
        self._failures.record([ending for ending in endings if ending])
        starts = [
            {key: batch[key][n] for key in ROW_COLUMNS if key in batch} for n in range(len(endings))
        ]
        pairs = zip(starts, endings, strict=True)
        teach_curricula(caller, [Played(self.__name__, start, end) for start, end in pairs if end])
        return [ending.reward if ending else None for ending in endings]

    async def _grade(
        self, completions: Sequence[Any], batch: Mapping[str, Any], found: Mapping[str, object]
    ) -> list[Ending | None]:
        self._tasks = tasks = self._tasks or await TaskIndex.of(
            self.__name__, await self._target.server()
        )
        places = asyncio.Semaphore(GRADED_AT_ONCE)

        async def grade(number: int) -> Ending | None:
            if not self.grades(batch, number):
                return None
            row = {key: batch[key][number] for key in (*ROW_COLUMNS, "prompts") if key in batch}
            arguments = reset_arguments(row, tasks.find(row), self._labels, found)
            messages = as_messages(row.get("prompts"), "user")
            messages += as_messages(completions[number], "assistant")
            async with places:
                connection = Connection(self._target)
                play = Play(connection, asyncio.Lock())
                try:
                    await play.start(arguments)
                    return await play.finish(last_reply(completions[number]), messages)
                finally:
                    await connection.close()

        return await asyncio.gather(*map(grade, range(len(completions))))


def reward(
    name: str,
    url: str | None = None,
    *,
    token: str | None = None,
    tasks: Tasks | None = None,
    columns: Mapping[str, str] | None = None,
    holdout: float = 0.0,
    labels: Mapping[str, object] | None = None,
) -> Reward:
    """For `reward_funcs`, with no tools: each completion is submitted as its task's answer.

    The arguments are those of `environment`, and the rows must come from `dataset`.
    """
    return Reward(name, Target.of(name, url, token, tasks, columns, holdout), labels or {})


class _Masked:
    def __init__(self, function: Callable[..., Any], source: Reward | None) -> None:
        named = getattr(function, "func", function)  # of a partial
        self.__name__ = getattr(named, "__name__", type(named).__name__)
        self._function = function
        self._source = source

    def __call__(self, **batch: Any) -> Any:
        return self._mask(self._function(**batch), batch)

    def _mask(self, values: Sequence[float | None], batch: Mapping[str, Any]) -> Rewards:
        if self._source is not None:
            rewards = enumerate(self._source(**batch))
            scored = [r is not None or not self._source.grades(batch, n) for n, r in rewards]
        elif "environments" in batch:
            scored = [
                not isinstance(member, Rollout) or ending_of(member, batch).reward is not None
                for member in batch["environments"]
            ]
        else:
            raise RequestError(
                "mask_unscored needs GRPOTrainer's environments, or the `trl.reward` function as "
                "its second argument."
            )
        return [value if keep else None for value, keep in zip(values, scored, strict=True)]


class _AsyncMasked(_Masked):
    async def __call__(self, **batch: Any) -> Rewards:
        return self._mask(await self._function(**batch), batch)


def mask_unscored(function: Callable[..., Any], source: Reward | None = None) -> Callable[..., Any]:
    """Wrap another reward function, so that it also gives None where an episode has no reward.

    TRL leaves a rollout out only if every function gives None. Otherwise it counts ours as 0.

    Args:
        source: The `reward` function, if that does the grading and not an `environment`.
    """
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return (_AsyncMasked if is_async else _Masked)(function, source)
