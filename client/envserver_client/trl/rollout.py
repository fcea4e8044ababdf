"""The object that TRL holds for a rollout. TRL takes each public method of it for a tool."""

import asyncio
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import begin, blocking
from envserver_client.connection import Connection, close_when_dropped
from envserver_client.errors import CapacityError, RequestError, ToolCallError
from envserver_client.target import Target
from envserver_client.training.failures import FailureWatch
from envserver_client.training.messages import as_messages, text_of
from envserver_client.training.observations import ENDED, OBSERVATION_BYTES, Content, content_of
from envserver_client.training.playing import Ending, Play
from envserver_client.training.targets import key_of
from envserver_client.training.tasks import TaskIndex, reset_arguments
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.groups import seed_of_group
from envserver_client.trl.replies import Turn, last_reply
from envserver_client.trl.reporting import log_to_trl
from envserver_client.trl.restarts import training_labels
from envserver_client.trl.trainer import calling_batch, calling_trainer, last_turns
from envserver_protocol.text import head_and_tail, without_pixels


@dataclass(eq=False)
class Shared:
    """What the rollouts of one environment have in common."""

    name: str
    target: Target
    labels: Mapping[str, object]
    max_observation_bytes: int | None
    vision: bool
    grade_last_message: bool
    tasks: TaskIndex
    max_episodes: int | None
    variety: int | None
    tools_shown: list[dict[str, Any]] | None = None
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
        self._connection = Connection(shared.target)
        self._turn = asyncio.Lock()
        self._play: Play | None = None
        self._ending: Ending | None = None
        self._start: Mapping[str, object] = {}
        close_when_dropped(self, self._connection)

    def reset(self, /, **row: Any) -> str | None:
        """Begin the row's episode in the background. Gives the task if the prompt lacks it."""
        shared = self._shared
        given = [text_of(message) for message in as_messages(row.get("prompt"), "user")]
        task = None if row.get("task_id") is None else shared.tasks.find(row)
        if task is None and row.get("seed") is None and given and given[-1].strip():
            raise RequestError(
                "The row has a prompt but no task_id, so it would be graded on a random task. Make "
                "the dataset with `trl.dataset(..., tasks=your_dataset)`."
            )
        shared.unscored.add(self)
        shared.require_room(len(shared.unscored))
        caller = calling_trainer()
        shared.tools_shown = shared.tools_shown or caller.tools_shown(
            key_of(shared.name, shared.variety)
        )
        if task is None and row.get("seed") is None:
            row["seed"] = seed_of_group(caller, self)
        found = caller.labels()
        found |= training_labels(shared.target, caller.trainer, {**found, **shared.labels})
        arguments = reset_arguments(row, task, shared.labels, found)
        arguments["variety"] = shared.variety

        self._start = arguments
        self._play, self._ending = Play(self._connection, self._turn), None
        starting = begin(self._play.start(arguments))
        prompt = task.prompt if task else starting.result()
        if task is None:
            self._play.raise_mistake()
        if prompt is None:
            return None
        # A variety may add a note on the tools' names, which is worth waiting for.
        shown = prompt if shared.variety is None else starting.result() or prompt
        if any(prompt.strip() in text for text in given):
            return (shown.removeprefix(prompt) or None) if shown.startswith(prompt) else None
        return f"\n\n{shown}" if given and given[-1] else shown

    def get_reward(self) -> float | None:
        """None if the infrastructure failed. The first call has the whole batch graded at once."""
        return ending_of(self, calling_batch()).reward

    async def _call(self, tool: str, arguments: Mapping[str, object]) -> Content:
        limit = self._shared.max_observation_bytes
        try:
            step = await self._current().call(tool, arguments)
        except ToolCallError as error:
            raise ToolCallError(head_and_tail(str(error), limit or OBSERVATION_BYTES)) from None
        return content_of(step, limit, vision=self._shared.vision) if step else ENDED

    def _current(self) -> Play:
        if self._play is None:
            raise RequestError("There is no episode yet. Call reset first.")
        return self._play

    async def _finish(self, prompt: Any, completion: Any, turn: Turn | None) -> Ending:
        answer = last_reply(completion, turn) if self._shared.grade_last_message else ""
        messages = as_messages(prompt, "user") + as_messages(completion, "assistant")
        messages = list(map(without_pixels, messages))
        return await self._current().finish(answer, messages, self._shared.tools_shown)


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
    turns = last_turns(batch, len(members)) if batch else nothing
    finishing = {}
    for member, prompt, completion, turn in zip(members, prompts, completions, turns, strict=True):
        if isinstance(member, Rollout):
            if completion is None and turn is None:
                _warn_if_message_is_missed(member)
            finishing[member] = member._finish(prompt, completion, turn)

    async def finish_all() -> list[Ending]:
        return await asyncio.gather(*finishing.values())

    endings = dict(zip(finishing, blocking(finish_all()), strict=True))
    named = [(m._shared.name, endings[m]) if isinstance(m, Rollout) else None for m in members]
    log_to_trl(batch, named)
    played = [Played(each._shared.name, each._start, end) for each, end in endings.items()]
    teach_curricula(calling_trainer(), played)
    record(endings)


def _warn_if_message_is_missed(rollout: Rollout) -> None:
    if rollout._shared.grade_last_message and rollout._current().ending is None:
        warnings.warn(
            "No trainer of TRL's called get_reward, so the rollout's last message is not known, "
            "and it is graded as it stands. Call `submit` with that message, or pass "
            "grade_last_message=False.",
            stacklevel=5,
        )


def record(endings: Mapping[Rollout, Ending]) -> None:
    for rollout, ending in endings.items():
        rollout._ending = ending
        rollout._shared.unscored.discard(rollout)
    for shared in {rollout._shared for rollout in endings}:
        shared.failures.record([end for each, end in endings.items() if each._shared is shared])
