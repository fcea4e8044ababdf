"""Grades under `AsyncGRPOTrainer`, which shows an environment no message, and calls its
`get_reward` from a thread that knows nothing of the rollout.

So the rollout loop's `generate_one` and `generate_one_turn` are wrapped, as a user's `loop_cls`
would do it.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from envserver_client.background import awaiting
from envserver_client.trl.context import WithinContext
from envserver_client.trl.curricula import Played, teach_curricula
from envserver_client.trl.replies import Turn
from envserver_client.trl.rollout import Rollout, record
from envserver_client.trl.showing import without
from envserver_client.trl.trainer import Caller


class _Completion(list[Any]):
    """Takes a rollout's environment along to the reward functions."""

    environment: Rollout | None = None
    no_room: str | None = None
    """Why the model had no turn at all, if it had none."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # TRL sends it on to the trainer's process


class _Grading:
    def __init__(self, loop: Any) -> None:
        self.context = loop.generate_one_turn = WithinContext(loop)
        self._generate_one = loop.generate_one
        self._caller = Caller(loop, loop.config)
        self._groups: defaultdict[int, list[Played]] = defaultdict(list)

    async def __call__(self, prompt: Any, tools: Sequence[Any], group_id: int = 0) -> Any:
        owners = (getattr(tool, "__self__", None) for tool in tools)
        if rollout := next((each for each in owners if isinstance(each, Rollout)), None):
            tools = without(rollout._hidden, tools)
            rollout._note_shown(tools)
        whole = await self._generate_one(prompt, tools, group_id=group_id)
        generated = self.context.trimmed(whole)
        completion = _Completion(generated.completion)
        if whole.turns and not generated.turns:
            completion.no_room = f"The prompt fills vLLM's context of {self.context.length} tokens."
        if rollout:
            last = generated.turns[-1] if generated.turns else None
            turn = last and Turn(self._caller.trainer.tokenizer, last.prompt_ids, last.output_ids)
            if completion.no_room:
                ending = await awaiting(rollout._current().give_up(completion.no_room))
            else:
                ending = await awaiting(rollout._finish(prompt, completion, turn))
            record({rollout: ending})
            self._add_to_group(group_id, Played(rollout._shared.name, rollout._start, ending))
            completion.environment = copy.copy(rollout)  # TRL resets it before the group is done
        return dataclasses.replace(generated, completion=completion)

    def _add_to_group(self, group_id: int, played: Played) -> None:
        self._groups[group_id].append(played)
        if len(self._groups[group_id]) == self._caller.setting("num_generations"):
            teach_curricula(self._caller, self._groups.pop(group_id))


def join_loop(loop: Any, environment: str, tokens_needed: int) -> None:
    if not isinstance(loop.generate_one, _Grading):
        loop.generate_one = _Grading(loop)
    loop.generate_one.context.needs[environment] = tokens_needed


def environments_in(batch: Mapping[str, Any]) -> Sequence[object] | None:
    """One for each completion of a reward function's batch, if the trainer has any."""
    completions = batch.get("completions") or ()
    if completions and all(isinstance(each, _Completion) for each in completions):
        return [each.environment for each in completions]
    return batch.get("environments")
