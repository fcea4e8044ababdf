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
from envserver_client.training.observations import ENDED, Content, content_of, within
from envserver_client.training.playing import Ending, Play
from envserver_client.training.tasks import TaskIndex, reset_arguments
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.groups import seed_of_group
from envserver_client.trl.replies import Turn, last_reply
from envserver_client.trl.reporting import log_to_trl
from envserver_client.trl.restarts import training_labels
from envserver_client.trl.showing import hide_from_row
from envserver_client.trl.trainer import calling_batch, calling_trainer, last_turns, schemas_of
from envserver_protocol.speech import SAY
from envserver_protocol.text import without_pixels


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
    tools: frozenset[str]
    """The names of all that any of its tasks may offer."""
    speaks: bool
    """Whether one of them stands for a plain reply, in the tasks that are conversations."""
    schemas: dict[frozenset[str], list[dict[str, Any]]] = field(default_factory=dict)
    """As TRL derives them anew, with the user's own tools. By the tools that were hidden."""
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
        self._hidden: frozenset[str] = frozenset()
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
        if task is None and row.get("seed") is None:
            row["seed"] = seed_of_group(caller, self)
        found = caller.labels()
        found |= training_labels(shared.target, caller.trainer, {**found, **shared.labels})
        arguments = reset_arguments(row, task, shared.labels, found)
        arguments["variety"] = shared.variety

        self._start = arguments
        self._play, self._ending = Play(self._connection, self._turn), None
        starting = begin(self._play.start(arguments))
        # The listing lacks a variety's names for the tools, and the note that it may add on them.
        is_listed = task is not None and shared.variety is None
        started = None if is_listed else starting.result()
        if task is None:
            self._play.raise_mistake()
        self._hide_all_but(task.tools if task and is_listed else self._play.tools)
        self._note_shown(hide_from_row(caller.trainer, self, self._hidden))
        if (prompt := task.prompt if task else started) is None:
            return None
        shown = started or prompt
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
            raise ToolCallError(within(str(error), limit)) from None
        return content_of(step, limit, vision=self._shared.vision) if step else ENDED

    def _hide_all_but(self, offered: Sequence[str] | None) -> None:
        shared = self._shared
        names = shared.tools - ({SAY} if shared.speaks else set()) if offered is None else offered
        is_conversation = shared.speaks and "submit" not in names
        self._hidden = shared.tools - {*names, *([SAY] if is_conversation else ())}

    def _note_shown(self, tools: Sequence[Any] | None) -> None:
        if tools and self._hidden not in self._shared.schemas:
            self._shared.schemas[self._hidden] = schemas_of(tools)

    def _current(self) -> Play:
        if self._play is None:
            raise RequestError("There is no episode yet. Call reset first.")
        return self._play

    async def _finish(self, prompt: Any, completion: Any, turn: Turn | None) -> Ending:
        answer = last_reply(completion, turn) if self._shared.grade_last_message else ""
        messages = as_messages(prompt, "user") + as_messages(completion, "assistant")
        messages = list(map(without_pixels, messages))
        return await self._current().finish(
            answer, messages, self._shared.schemas.get(self._hidden)
        )


def unscored_rollouts(environments: Sequence[object]) -> list[int]:
    """Their positions, once the batch has been graded."""
    endings = (each._ending if isinstance(each, Rollout) else None for each in environments)
    return [n for n, ending in enumerate(endings) if ending and ending.reward is None]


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
