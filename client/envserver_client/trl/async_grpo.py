"""Grades under `AsyncGRPOTrainer`, which shows an environment no message, and calls its
`get_reward` from a thread that knows nothing of the rollout.

So the rollout loop's `generate_one` is wrapped, as a user's `loop_cls` would do it.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from envserver_client.background import awaiting
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.replies import Turn
from envserver_client.trl.rollout import Rollout, record
from envserver_client.trl.trainer import Caller, schemas_of


class _Completion(list[Any]):
    """Takes a rollout's environment along to the reward functions."""

    environment: Rollout | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # TRL sends it on to the trainer's process


class _Grading:
    def __init__(self, loop: Any) -> None:
        self._generate_one = loop.generate_one
        self._tokenizer = loop.tokenizer
        self._caller = Caller(loop, loop.config)
        self._groups: defaultdict[int, list[Played]] = defaultdict(list)

    async def __call__(self, prompt: Any, tools: Sequence[Any], group_id: int = 0) -> Any:
        generated = await self._generate_one(prompt, tools, group_id=group_id)
        completion = _Completion(generated.completion)
        owners = (getattr(tool, "__self__", None) for tool in tools)
        if rollout := next((each for each in owners if isinstance(each, Rollout)), None):
            last = generated.turns[-1] if generated.turns else None
            turn = last and Turn(self._tokenizer, last.prompt_ids, last.output_ids)
            shared = rollout._shared
            shared.tools_shown = shared.tools_shown or schemas_of(tools)
            ending = await awaiting(rollout._finish(prompt, completion, turn))
            record({rollout: ending})
            self._add_to_group(group_id, Played(shared.name, rollout._start, ending))
            completion.environment = copy.copy(rollout)  # TRL resets it before the group is done
        return dataclasses.replace(generated, completion=completion)

    def _add_to_group(self, group_id: int, played: Played) -> None:
        self._groups[group_id].append(played)
        if len(self._groups[group_id]) == self._caller.setting("num_generations"):
            teach_curricula(self._caller, self._groups.pop(group_id))


def grade_rollouts_of(loop: Any) -> None:
    if not isinstance(loop.generate_one, _Grading):
        loop.generate_one = _Grading(loop)


def environments_in(batch: Mapping[str, Any]) -> Sequence[object] | None:
    """One for each completion of a reward function's batch, if the trainer has any."""
    completions = batch.get("completions") or ()
    if completions and all(isinstance(each, _Completion) for each in completions):
        return [each.environment for each in completions]
    return batch.get("environments")
