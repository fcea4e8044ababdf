"""TRL's `environment_factory`."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from envserver_client.background import blocking
from envserver_client.errors import RequestError, UnreachableError
from envserver_client.results import Fields
from envserver_client.target import Target
from envserver_client.training.observations import SMALLEST_OBSERVATION
from envserver_client.training.targets import TaskSets, Urls, key_of, targets_of
from envserver_client.training.tasks import TaskIndex
from envserver_client.trl.async_grpo import join_loop
from envserver_client.trl.internals import checked_trainers
from envserver_client.trl.lengths import fit_length, tokens_for_tools
from envserver_client.trl.masking import mask_in
from envserver_client.trl.methods import rollout_class
from envserver_client.trl.rollout import Rollout, Shared
from envserver_client.trl.trainer import Caller, calling_trainer
from envserver_protocol.speech import is_plain_chat


@dataclass
class Factory:
    """Nothing starts until the first call, and nothing that has started is pickled."""

    name: str
    target: Target
    labels: Mapping[str, object]
    max_observation_bytes: int | None
    vision: bool | None
    grade_last_message: bool
    sync: bool | None
    variety: int | None
    _prepared: tuple[type[Rollout], Shared] | None = field(default=None, repr=False, compare=False)

    def __call__(self) -> Any:
        caller = calling_trainer()
        if self._prepared is None:
            self._prepared = self._prepare(caller)
        rollout_type, shared = self._prepared
        if caller.constructor_arguments:
            self._join(caller, shared)
        return rollout_type(shared)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _prepared=None))

    def _prepare(self, caller: Caller) -> tuple[type[Rollout], Shared]:
        checked_trainers()
        own, speech, tasks, max_episodes = blocking(_describe(self.name, self.target, self.variety))
        tools = own + speech
        # The other trainers find a rollout by its tools, or parse its replies only if it has some.
        is_grpo = caller.trainer and not (caller.is_async_loop or caller.refuses_async_tools)
        names = (tool["name"] for tool in tools)
        if is_grpo and self.grade_last_message and is_plain_chat(names, tasks.prompts()):
            tools = []
        shared = Shared(
            self.name,
            self.target,
            self.labels,
            self.max_observation_bytes,
            caller.has_vision if self.vision is None else self.vision,
            self.grade_last_message,
            tasks,
            max_episodes,
            self.variety,
            tools=frozenset(tool["name"] for tool in tools),
            speaks=bool(speech),
        )
        sync = caller.refuses_async_tools if self.sync is None else self.sync
        return rollout_class(self.name, tools, sync=sync), shared

    def _join(self, caller: Caller, shared: Shared) -> None:
        """Once for each trainer, as it is made."""
        shared.require_room(caller.setting("generation_batch_size") or 1)
        shared.schemas.clear()
        needed = blocking(shared.tasks.solution_tokens(caller.task_ids()))
        if shared.tools - {"submit"}:
            needed = max(needed, tokens_for_tools(self.max_observation_bytes))
        fit_length(caller, self.name, needed)
        mask_in(caller.trainer)
        if caller.is_async_loop:
            join_loop(caller.trainer, self.name, needed)


async def _describe(
    name: str, target: Target, variety: int | None
) -> tuple[list[Fields], list[Fields], TaskIndex, int | None]:
    server = await target.server()
    max_episodes = None
    with contextlib.suppress(UnreachableError):  # other OpenEnv servers have no such route
        max_episodes = (await server.get("/stats")).get("max_episodes")
    own, speech = await server.tools(variety), await server.speech_tools()
    return own, speech, await TaskIndex.of(name, target), max_episodes


def environment(
    name: str | Iterable[str],
    url: Urls = None,
    *,
    token: str | None = None,
    tasks: TaskSets = None,
    columns: Mapping[str, str] | None = None,
    holdout: float = 0.0,
    trust_tasks: bool = False,
    max_observation_bytes: int | None = None,
    vision: bool | None = None,
    grade_last_message: bool = True,
    labels: Mapping[str, object] | None = None,
    sync: bool | None = None,
    varieties: int = 0,
) -> Any:
    """The `environment_factory` of `GRPOTrainer`, `AsyncGRPOTrainer` or `DistillationTrainer`.

    It is a callable for one name, and a dict of them for several. Either can be pickled.

    Args:
        name: An environment, or several: a list, or the dict of weights given to `dataset`.
        url: A server, or one for each name. By default, a private one that the ranks on this
            machine share.
        tasks: A task file or a `Dataset` of your own, or one for each name.
        columns: For each field that `tasks` calls something else, the name of its column.
        holdout: The share of `tasks` to put in the test split.
        trust_tasks: Whether to skip the proof of each of `tasks` at its first reset.
        max_observation_bytes: A longer result is cut to its head and tail. By default the
            model sees all that the server sends.
        vision: Whether the model is shown a result's images. By default, if the trainer has a
            processor for them.
        grade_last_message: If a rollout ends in plain text without `submit`, that text is its
            answer, or its last words in a conversation. With False, it is graded as it stands.
        labels: Kept with each trajectory, beside the run, step, rank and group.
        sync: Whether tools block. By default they do only for `DistillationTrainer`.
        varieties: Show the tools in this many ways, with other names, words and sets.
    """
    if max_observation_bytes is not None and max_observation_bytes < SMALLEST_OBSERVATION:
        raise RequestError(f"max_observation_bytes must be at least {SMALLEST_OBSERVATION}.")
    names = [name] if isinstance(name, str) else name
    factories = {
        key_of(each, variety): Factory(
            each,
            target,
            labels or {},
            max_observation_bytes,
            vision,
            grade_last_message,
            sync,
            variety,
        )
        for each, target in targets_of(
            names, url, token, tasks, columns, holdout, trust_tasks
        ).items()
        for variety in range(varieties) or [None]
    }
    return factories[name] if isinstance(name, str) and name in factories else factories
