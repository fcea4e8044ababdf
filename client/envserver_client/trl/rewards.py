"""Reward functions: one that grades single-turn completions, and one that masks the unscored."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envserver_client.background import blocking
from envserver_client.connection import Connection
from envserver_client.errors import RequestError
from envserver_client.target import Target, Tasks
from envserver_client.trl.messages import as_messages, final_answer
from envserver_client.trl.playing import Ending, Play
from envserver_client.trl.reporting import FailureWatch, log_to_trl
from envserver_client.trl.rollout import Rollout, ending_of, reset_arguments
from envserver_client.trl.trainer import calling_trainer

# More would only wait on the server, which grades one for each of its CPUs.
GRADED_AT_ONCE = 64

Rewards = list[float | None]


class Reward:
    def __init__(self, name: str, target: Target, labels: Mapping[str, object]) -> None:
        self.__name__ = name
        self._target = target
        self._labels = labels
        self._failures = FailureWatch()
        self._last: tuple[object, Rewards] | None = None
        """`mask_unscored` asks about the same batch again."""

    def __call__(self, completions: Sequence[Any], **batch: Any) -> Rewards:
        if "task_id" not in batch:
            raise RequestError("The dataset has no task_id column. Make it with `trl.dataset`.")
        # TRL gives every reward function the same list, and makes a new one for the next batch.
        same_batch = "trainer_state" in batch and self._last and self._last[0] is completions
        if self._last is None or not same_batch:
            found = calling_trainer().labels(batch.get("trainer_state"))
            endings = blocking(self._grade(completions, batch, found))
            log_to_trl(batch, [(self.__name__, ending) for ending in endings])
            self._failures.record(endings)
            self._last = (completions, [ending.reward for ending in endings])
        return list(self._last[1])

    async def _grade(
        self, completions: Sequence[Any], batch: Mapping[str, Any], found: Mapping[str, object]
    ) -> list[Ending]:
        places = asyncio.Semaphore(GRADED_AT_ONCE)

        async def grade(number: int) -> Ending:
            row = {
                key: batch[key][number] for key in ("task_id", "seed", "prompts") if key in batch
            }
            messages = as_messages(row.get("prompts"), "user")
            messages += as_messages(completions[number], "assistant")
            async with places:
                connection = Connection(self._target)
                play = Play(connection, asyncio.Lock())
                try:
                    await play.start(reset_arguments(row, self._labels, found))
                    return await play.finish(final_answer(completions[number]), messages)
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
            scored = [each is not None for each in self._source(**batch)]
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
