"""What an episode is. It is fixed at the reset, and holds wherever it is resumed or forked."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any

from pydantic_core import to_json

from envserver.environment.base import Environment, converses
from envserver.environment.errors import DefinitionError
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, success_at
from envserver.environment.tools import Tool, message_tools
from envserver.environment.variety import shown_as
from envserver.episodes.errors import ResumeError, StartError
from envserver.episodes.limits import Limits
from envserver.episodes.rewards import RewardSettings
from envserver.journal import Trajectory
from envserver.journal.records import Start
from envserver.sandbox.connection import NO_TERMINALS
from envserver_protocol.replies import ShownTool, ToolDescription
from envserver_protocol.requests import Reset

# A fork's steps so far were paid by its parent's weights, and played for its parent's ends.
INHERITED_LABELS = ("progress", "phase", "system_prompt", "check", "replay_of")
MOST_PASSED_OVER = 1000


@dataclass(frozen=True)
class EpisodeSpec:
    loaded: LoadedEnvironment
    task: Task
    seed: int
    split: str | None
    level: int | None
    tools: list[ToolDescription]
    variety: int | None
    shown: list[ShownTool] | None
    """With a variety: the tools as the model sees them."""
    limits: Limits
    """The agent's."""
    server_limits: Limits
    """As they were at the reset. A verifier's sandbox makes requests of its own against them."""
    rewards: RewardSettings
    labels: dict[str, Any] = field(default_factory=dict)
    parent: Trajectory | None = None
    """For a fork that is about to start: the episode that it comes from, up to the snapshot."""
    original: Trajectory | None = None
    """For a replay: the episode that it repeats, which has the user model's replies."""

    @property
    def definition(self) -> type[Environment[Any]]:
        return self.loaded.class_for(self.task)

    @property
    def success_at(self) -> float:
        return success_at(self.task, self.definition.reward_range)

    @property
    def is_conversation(self) -> bool:
        return converses(self.definition)

    @property
    def has_step_rewards(self) -> bool:
        return self.rewards.step_rewards or self.definition.earned is not Environment.earned

    def tools_by_name(self) -> dict[str, Tool]:
        """By the names that the model calls them, after those that take its plain replies."""
        every, speech = self.loaded.every_tool, message_tools(is_conversation=self.is_conversation)
        if self.shown is None:
            return {**speech, **{t.name: every[t.name] for t in self.tools if t.name in every}}
        known = (each for each in self.shown if each.tool in every)
        return {**speech, **{t.description.name: shown_as(every[t.tool], t) for t in known}}


def new_spec(
    loaded: LoadedEnvironment,
    reset: Reset,
    limits: Limits,
    rewards: RewardSettings,
    is_broken: Callable[[Task], bool],
) -> EpisodeSpec:
    """Raises UnknownTaskError, LabelError or StartError."""
    task, seed = choose_task(loaded, reset, is_broken)
    rewards.progress_in(reset.labels)
    try:
        shown = None if reset.variety is None else loaded.shown_in(reset.variety, task)
        names = loaded.tools_for(task) if shown is None else [each.tool for each in shown]
    except DefinitionError as error:
        raise StartError(f"The episode could not start. {error}") from error
    return EpisodeSpec(
        loaded,
        task,
        seed,
        split=reset.split or loaded.catalog.split_of(task, reset.level),
        level=task.level or reset.level,
        tools=[loaded.every_tool[name].description for name in names],
        variety=reset.variety,
        shown=shown,
        limits=limits.with_requested(task.limits),
        server_limits=limits,
        rewards=rewards,
        labels=reset.labels,
    )


def without_terminals(spec: EpisodeSpec) -> EpisodeSpec:
    """For a host that has none. Raises StartError if the task needs one.

    A tool that can only fail would cost a model its reward, or let it end unscored at will.
    """
    task, lost = spec.task, spec.definition._tools_on_a_terminal
    # Each tool set is enough for every task.
    is_spare = task.tools is None and any(map(lost.isdisjoint, spec.loaded.tool_sets))
    if not is_spare and (needed := lost.intersection(spec.loaded.tools_for(task))):
        names = " or ".join(f"`{name}`" for name in sorted(needed))
        raise StartError(f"The task {task.id!r} needs the tool {names}. {NO_TERMINALS}")
    return replace(
        spec,
        tools=[each for each in spec.tools if each.name not in lost],
        shown=spec.shown and [each for each in spec.shown if each.tool not in lost],
    )


def recorded_spec(
    loaded: LoadedEnvironment, task: Task, start: Start, limits: Limits, rewards: RewardSettings
) -> EpisodeSpec:
    """That of an earlier episode. The server's settings only fill in what its journal lacks.

    Raises ResumeError.
    """
    given = start.given_limits
    if given is None:  # release 0.1.0 did not record them
        by_default = Limits().with_requested(task.limits).model_dump()
        given = {name: n for name, n in start.limits.items() if n != by_default.get(name)}
    return EpisodeSpec(
        loaded,
        task,
        start.seed,
        split=start.split,
        level=start.level,
        tools=start.tools,
        variety=start.variety,
        shown=start.shown,
        limits=limits.for_episode(start.limits),
        server_limits=limits.for_episode(given),
        rewards=rewards if start.rewards is None else rewards.replaced_by(start.rewards),
        labels=start.labels,
    )


def forked_spec(spec: EpisodeSpec, parent: Trajectory, reset: Reset) -> EpisodeSpec:
    """`spec` is the parent's. Raises ResumeError or LabelError."""
    if reset.task_id not in (None, spec.task.id) or reset.seed not in (None, spec.seed):
        raise ResumeError(f"The snapshot is of the task {spec.task.id!r} with seed {spec.seed}.")
    if reset.variety not in (None, spec.variety):
        raise ResumeError(f"The snapshot's tools are of the variety {spec.variety}.")
    labels = {name: spec.labels[name] for name in INHERITED_LABELS if name in spec.labels}
    spec.rewards.progress_in(reset.labels)
    return replace(spec, labels=labels | reset.labels, parent=parent)


def choose_task(
    loaded: LoadedEnvironment, reset: Reset, is_broken: Callable[[Task], bool] = lambda _: False
) -> tuple[Task, int]:
    """The task and the seed. A draw passes over broken tasks. Raises UnknownTaskError."""
    # Not the module's own generator, which a trainer in this process may have seeded.
    seed = random.SystemRandom().getrandbits(31) if reset.seed is None else reset.seed
    catalog = loaded.catalog
    if reset.task_id is not None:
        return catalog.with_id(reset.task_id, reset.split, reset.level), seed
    if reset.index is not None:
        return catalog.at(reset.index, reset.split, reset.level), seed
    tasks = catalog.tasks(reset.split, reset.level)
    # Each costs the parsing of a row.
    drawn = (tasks[(seed + n) % len(tasks)] for n in range(min(len(tasks), MOST_PASSED_OVER)))
    return next(filterfalse(is_broken, drawn), None) or tasks[seed % len(tasks)], seed


def task_of(loaded: LoadedEnvironment, start: Start) -> Task:
    """The task of an earlier episode, if it is still the same. Raises ResumeError."""
    if (start.environment, start.environment_version) == (loaded.name, loaded.definition.version):
        for task in loaded.catalog.candidates(start.task_id, start.split, start.level):
            if loaded.catalog.has_version(task, start.task_version):
                return task
    raise ResumeError(
        f"The episode is of {start.environment} {start.environment_version}, task "
        f"{start.task_id!r}, which is not served here or has changed. Use the same --tasks."
    )


def request_digest(reset: Reset) -> str:
    """Of the arguments that decide an episode, to which a resume must keep."""
    deciding = reset.model_dump(include={"seed", "task_id", "split", "index", "level", "snapshot"})
    deciding |= reset.model_dump(include={"variety"}, exclude_none=True)
    return hashlib.sha256(to_json(deciding)).hexdigest()[:16]
