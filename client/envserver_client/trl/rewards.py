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
from envserver_client.training.failures import FailureWatch
from envserver_client.training.messages import as_messages
from envserver_client.training.playing import Ending, Play
from envserver_client.training.targets import name_in
from envserver_client.training.tasks import TaskIndex, reset_arguments
from envserver_client.trl.async_grpo import environments_in, join_loop
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.lengths import fit_length
from envserver_client.trl.masking import Unscored, leave_out, mask_in
from envserver_client.trl.replies import last_reply
from envserver_client.trl.reporting import log_to_trl
from envserver_client.trl.restarts import training_labels
from envserver_client.trl.rollout import Rollout, ending_of
from envserver_client.trl.trainer import calling_trainer, last_turns, trainer_being_made

# More would only wait on the server, which grades one for each of its CPUs.
GRADED_AT_ONCE = 64
REMEMBERED_BATCHES = 4
ROW_COLUMNS = ("task_id", "task_digest", "seed")
# Their prompts name tools, and no reply alone solves a task.
NEED_THEIR_TOOLS = ("browser", "mlops")

Rewards = list[float | None]


class Reward:
    def __init__(self, name: str, target: Target, labels: Mapping[str, object]) -> None:
        self._name = name
        self._target = target
        self._labels = labels
        self._failures = FailureWatch()
        self._tasks: TaskIndex | None = None
        self._turn = threading.Lock()
        self._recent: deque[tuple[tuple[object, object], Rewards]] = deque(
            maxlen=REMEMBERED_BATCHES
        )
        """`mask_unscored` asks about the same batch again, and must hear of the same episodes."""
        mask_in()

    @property
    def __name__(self) -> str:
        """A trainer's constructor reads it, which is our only chance before the first batch."""
        if (caller := trainer_being_made()).trainer is not None:
            self._tasks = self._tasks or blocking(TaskIndex.of(self._name, self._target))
            needed = blocking(self._tasks.solution_tokens(caller.task_ids()))
            fit_length(caller, self._name, needed)
            mask_in(caller.trainer)
            if caller.is_async_loop:
                join_loop(caller.trainer, self._name, needed)
        return self._name

    def __reduce__(self) -> tuple[object, ...]:
        return Reward, (self._name, self._target, self._labels)

    def __call__(self, completions: Sequence[Any], **batch: Any) -> Rewards:
        if "task_id" not in batch:
            raise RequestError("The dataset has no task_id column. Make it with `trl.dataset`.")
        question = (completions, [batch.get(column) for column in ROW_COLUMNS])
        with self._turn:
            # TRL gives every reward function the same list, and makes a new one for the next batch.
            for (earlier, was), rewards in self._recent:
                if earlier is completions and was == question:
                    return list(rewards)
            rewards = self._rewards({**batch, "completions": completions})
            self._recent.append(((completions, copy.deepcopy(question)), rewards))
        return list(rewards)

    def graded_in(self, batch: Mapping[str, Any]) -> list[bool]:
        """Not another environment's row, nor a reply that its rollout's episode grades already."""
        size = len(batch["completions"])
        names = batch.get("environment") or [self._name] * size
        return [
            self._name in (name, name_in(str(name))) and not self._is_answered_by(member)
            for name, member in zip(names, environments_in(batch) or [None] * size, strict=True)
        ]

    def _is_answered_by(self, member: object) -> bool:
        if not isinstance(member, Rollout):
            return False
        return member._shared.grade_last_message and member._shared.target == self._target

    def _rewards(self, batch: Mapping[str, Any]) -> Rewards:
        caller, completions = calling_trainer(), batch["completions"]
        found = caller.labels(batch.get("trainer_state"))
        found |= training_labels(self._target, caller.trainer, {**found, **self._labels})
        turns = last_turns(batch, len(completions))
        replies = [
            last_reply(completion, turn) if graded else None
            for completion, turn, graded in zip(
                completions, turns, self.graded_in(batch), strict=True
            )
        ]
        tools: list[object] | None = None if getattr(caller.trainer, "tools", None) else []
        if self._name in NEED_THEIR_TOOLS and tools == [] and any(self.graded_in(batch)):
            raise RequestError(
                f"The tasks of {self._name} are solved with tools, and `trl.reward` gives none. "
                f'Pass environment_factory=trl.environment("{self._name}") instead.'
            )
        endings = blocking(self._grade(replies, batch, found, tools))
        if not environments_in(batch) or any(endings):  # or else the rollouts fill the columns
            log_to_trl(batch, [(self._name, ending) if ending else None for ending in endings])
        unscored = [
            Unscored(completions[n], batch["task_id"][n], n, len(completions))
            for n, ending in enumerate(endings)
            if ending and ending.reward is None
        ]
        if unscored and not leave_out(unscored):
            _refuse_to_count_as_zero(getattr(caller.trainer, "reward_funcs", ()))
        self._failures.record([ending for ending in endings if ending])
        starts = [
            {key: batch[key][n] for key in ROW_COLUMNS if key in batch} for n in range(len(endings))
        ]
        pairs = zip(starts, endings, strict=True)
        teach_curricula(caller, [Played(self._name, start, end) for start, end in pairs if end])
        return [ending.reward if ending else None for ending in endings]

    async def _grade(
        self,
        replies: Sequence[str | None],
        batch: Mapping[str, Any],
        found: Mapping[str, object],
        tools: Sequence[object] | None,
    ) -> list[Ending | None]:
        self._tasks = tasks = self._tasks or await TaskIndex.of(self._name, self._target)
        places = asyncio.Semaphore(GRADED_AT_ONCE)

        async def grade(number: int) -> Ending | None:
            if (reply := replies[number]) is None:
                return None
            if reason := getattr(batch["completions"][number], "no_room", None):
                return Ending(None, "error", None, reason)
            row = {key: batch[key][number] for key in (*ROW_COLUMNS, "prompts") if key in batch}
            arguments = reset_arguments(row, await tasks.look_up(row), self._labels, found)
            messages = as_messages(row.get("prompts"), "user")
            messages += as_messages(batch["completions"][number], "assistant")
            async with places:
                connection = Connection(self._target)
                play = Play(connection, asyncio.Lock())
                try:
                    await play.start(arguments)
                    return await play.finish(reply, messages, tools)
                finally:
                    await connection.close()

        return await asyncio.gather(*map(grade, range(len(replies))))


def _refuse_to_count_as_zero(functions: Sequence[object]) -> None:
    if sum(not isinstance(each, _Masked) for each in functions) > 1:
        raise RequestError(
            "An episode has no reward, and TRL would count that as 0 beside your other reward "
            "functions. Import the trainer from TRL first, then call `trl.reward`, and then train."
        )


def reward(
    name: str,
    url: str | None = None,
    *,
    token: str | None = None,
    tasks: Tasks | None = None,
    columns: Mapping[str, str] | None = None,
    holdout: float = 0.0,
    trust_tasks: bool = False,
    labels: Mapping[str, object] | None = None,
) -> Reward:
    """For `reward_funcs`, with no tools: each completion is submitted as its task's answer.

    The arguments are those of `environment`, and the rows must come from `dataset`.
    """
    target = Target.of(name, url, token, tasks, columns, holdout, trust_tasks)
    return Reward(name, target, labels or {})


class _Masked:
    def __init__(self, function: Callable[..., Any], source: Reward | None) -> None:
        named = getattr(function, "func", function)  # of a partial
        self.__name__ = getattr(named, "__name__", type(named).__name__)
        self._function = function
        self._source = source

    def __call__(self, **batch: Any) -> Any:
        return self._mask(self._function(**batch), batch)

    def _mask(self, values: Sequence[float | None], batch: Mapping[str, Any]) -> Rewards:
        members = environments_in(batch)
        if members is None and self._source is None:
            raise RequestError(
                "mask_unscored needs a trainer with `trl.environment`, or the `trl.reward` "
                "function as its second argument."
            )
        unscored = {
            number
            for number, member in enumerate(members or ())
            if isinstance(member, Rollout) and ending_of(member, batch).reward is None
        }
        if self._source is not None:
            rewards = zip(self._source(**batch), self._source.graded_in(batch), strict=True)
            unscored |= {n for n, (given, graded) in enumerate(rewards) if graded and given is None}
        return [None if number in unscored else value for number, value in enumerate(values)]


class _AsyncMasked(_Masked):
    async def __call__(self, **batch: Any) -> Rewards:
        return self._mask(await self._function(**batch), batch)


def mask_unscored(function: Callable[..., Any], source: Reward | None = None) -> Callable[..., Any]:
    """Wrap another reward function, so that it also gives None where an episode has no reward.

    TRL's trainers leave such a rollout out without this. It is for code that sums rewards itself.

    Args:
        source: The `reward` function, if that does the grading and not an `environment`.
    """
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return (_AsyncMasked if is_async else _Masked)(function, source)
