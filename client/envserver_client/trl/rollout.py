"""The object that TRL holds for a rollout. TRL takes each public method of it for a tool."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver.protocol.text import head_and_tail
from envserver_client.background import begin, blocking
from envserver_client.connection import Connection
from envserver_client.errors import CapacityError, RequestError, ToolCallError
from envserver_client.target import Target
from envserver_client.trl.messages import as_messages, final_answer, text_of
from envserver_client.trl.playing import Ending, Play
from envserver_client.trl.reporting import FailureWatch, log_to_trl
from envserver_client.trl.trainer import calling_batch, calling_trainer


@dataclass(eq=False)
class Shared:
    """What the rollouts of one environment have in common."""

    name: str
    target: Target
    labels: Mapping[str, object]
    max_observation_bytes: int
    grade_last_message: bool
    prompts: Mapping[str, str]
    """By task id, so that a reset need not wait for the server."""
    max_episodes: int | None
    unscored: "weakref.WeakSet[Rollout]" = field(default_factory=weakref.WeakSet)
    failures: FailureWatch = field(default_factory=FailureWatch)

    def require_room(self, episodes: int) -> None:
        """Episodes that wait for a place would wait for ever: none ends before the batch does."""
        if self.max_episodes is not None and episodes > self.max_episodes:
            raise CapacityError(
                f"The batch needs {episodes} episodes at once, and the server allows "
                f"{self.max_episodes}. Start it with a higher --max-episodes, or shrink the batch."
            )


class Rollout:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._connection = connection = Connection(shared.target)
        self._turn = asyncio.Lock()
        self._play: Play | None = None
        self._ending: Ending | None = None
        weakref.finalize(self, lambda: begin(connection.close())).atexit = False

    def reset(self, /, **row: Any) -> str | None:
        """Begin the row's episode in the background. Gives the task if the prompt lacks it."""
        shared = self._shared
        shared.unscored.add(self)
        shared.require_room(len(shared.unscored))
        arguments = reset_arguments(row, shared.labels, calling_trainer().labels())
        task_id = arguments.get("task_id")
        if task_id is not None and task_id not in shared.prompts:
            raise RequestError(
                f"{shared.name} has no task {task_id!r}. Give `trl.environment` and `trl.dataset` "
                "the same url= and tasks=."
            )
        self._play, self._ending = Play(self._connection, self._turn), None
        starting = begin(self._play.start(arguments))
        prompt = shared.prompts.get(str(task_id)) or starting.result()
        if task_id is None:
            self._play.raise_mistake()

        given = [text_of(message) for message in as_messages(row.get("prompt"), "user")]
        if prompt is None or any(prompt.strip() in text for text in given):
            return None
        return f"\n\n{prompt}" if given and given[-1] else prompt

    def get_reward(self) -> float | None:
        """None if the infrastructure failed. The first call has the whole batch graded at once."""
        return ending_of(self, calling_batch()).reward

    async def _call(self, tool: str, arguments: Mapping[str, object]) -> str:
        limit = self._shared.max_observation_bytes
        try:
            return head_and_tail(await self._current().call(tool, arguments), limit)
        except ToolCallError as error:
            raise ToolCallError(head_and_tail(str(error), limit)) from None

    def _current(self) -> Play:
        if self._play is None:
            raise RequestError("There is no episode yet. Call reset first.")
        return self._play

    async def _finish(self, prompt: Any, completion: Any) -> Ending:
        answer = ""
        if self._shared.grade_last_message:
            if completion is None:
                raise RequestError("Only GRPOTrainer offers the message for grade_last_message.")
            answer = final_answer(completion)
        messages = as_messages(prompt, "user") + as_messages(completion, "assistant")
        return await self._current().finish(answer, messages)


def reset_arguments(
    row: Mapping[str, Any], own_labels: Mapping[str, object], found_labels: Mapping[str, object]
) -> dict[str, object]:
    """Of a row, only `task_id` and `seed` are read."""
    task_id = None if row.get("task_id") is None else str(row["task_id"])
    seed = row.get("seed")
    if seed is None and task_id is not None:
        seed = 0  # a group must share its start
    # The same on every rank, since a group can span them.
    group = f"{found_labels.get('step', '')}/{task_id}/{seed}"
    labels = {**found_labels, **({} if seed is None else {"group": group}), **own_labels}
    return {"task_id": task_id, "seed": seed, "labels": labels}


def ending_of(rollout: Rollout, batch: Mapping[str, Any]) -> Ending:
    """`batch` holds the arguments of a reward function, as far as they are known."""
    if rollout._ending is None:
        members = batch.get("environments") or ()
        if rollout not in members:
            members, batch = [rollout], {}
        _grade_batch(members, batch)
    assert rollout._ending is not None
    return rollout._ending


def _grade_batch(members: Sequence[object], batch: Mapping[str, Any]) -> None:
    nothing = [None] * len(members)
    prompts, completions = batch.get("prompts", nothing), batch.get("completions", nothing)
    finishing = {
        member: member._finish(prompt, completion)
        for member, prompt, completion in zip(members, prompts, completions, strict=True)
        if isinstance(member, Rollout)
    }

    async def finish_all() -> list[Ending]:
        return await asyncio.gather(*finishing.values())

    endings = dict(zip(finishing, blocking(finish_all()), strict=True))
    for rollout, ending in endings.items():
        rollout._ending = ending
        rollout._shared.unscored.discard(rollout)
    named = [(m._shared.name, endings[m]) if isinstance(m, Rollout) else None for m in members]
    log_to_trl(batch, named)
    for shared in {rollout._shared for rollout in endings}:
        shared.failures.record([end for each, end in endings.items() if each._shared is shared])
