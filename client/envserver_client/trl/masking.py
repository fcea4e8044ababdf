"""Keeps a rollout whose episode has no reward out of its group.

TRL does that only if every reward function gives None, and otherwise counts ours as 0. It has no
hook between the functions and their sum, so its `_calculate_rewards` is wrapped. That is done to
the class, since a `reward` inside the user's own function meets no trainer before the first batch.
"""

import contextlib
import functools
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from envserver_client.trl.internals import checked_trainers
from envserver_client.trl.rollout import unscored_rollouts


class Unscored(NamedTuple):
    """As `reward` was given it. The user's function may have picked it out, or rewritten it."""

    completion: object
    task_id: object
    position: int
    batch_size: int

    def among(self, completions: Sequence[object], task_ids: Sequence[object]) -> Sequence[int]:
        """Where it cannot be told from the other rollouts of its task, all of them."""
        every = range(len(completions))
        alike = [n for n in every if task_ids[n] == self.task_id] or every
        if same := [n for n in alike if completions[n] is self.completion]:
            return same
        is_in_place = self.batch_size == len(completions) and self.position in alike
        return [self.position] if is_in_place else alike


# Not by thread, since a reward function may run in any. A process scores one batch at a time.
_listening: list[list[Unscored]] = []


def leave_out(unscored: Sequence[Unscored]) -> bool:
    """Of the batch that is being scored. False if no trainer with a mask is scoring one."""
    for heard in _listening:
        heard += unscored
    return bool(_listening)


def mask_in(trainer: object = None) -> None:
    """In it, and in each that has been imported. Every rank must call it before the first batch."""
    for owner in (*checked_trainers(), type(trainer)):
        calculate = getattr(owner, "_calculate_rewards", None)
        if calculate and not hasattr(calculate, "envserver_masks"):
            masked = (_of_group if inspect.iscoroutinefunction(calculate) else _of_batch)(calculate)
            masked.envserver_masks = True
            owner._calculate_rewards = masked  # type: ignore[attr-defined]


@contextlib.contextmanager
def _listen() -> Iterator[list[Unscored]]:
    heard: list[Unscored] = []
    _listening.append(heard)
    try:
        yield heard
    finally:
        _listening.pop()


def _of_batch(calculate: Any) -> Any:
    @functools.wraps(calculate)
    def masked(
        self: Any, inputs: Any, prompts: Any, completions: Any, *more: Any, **named: Any
    ) -> Any:
        """The rewards have a row for each rollout of every rank."""
        import torch
        from accelerate.utils import gather

        with _listen() as heard:
            rewards = calculate(self, inputs, prompts, completions, *more, **named)
        task_ids = [row.get("task_id") for row in inputs]
        positions = [n for each in heard for n in each.among(completions, task_ids)]
        unscored = torch.zeros(len(completions), device=rewards.device)
        unscored[positions + unscored_rollouts(getattr(self, "environments", None) or ())] = 1
        return rewards.masked_fill(gather(unscored).bool().unsqueeze(1), math.nan)

    return masked


def _of_group(calculate: Any) -> Any:
    @functools.wraps(calculate)
    async def masked(self: Any, group: Any) -> Any:
        """The rewards have a column for each rollout of the group, which has one task."""
        with _listen() as heard:
            rewards = await calculate(self, group)
        completions = group.completions
        task_ids = [None] * len(completions)
        positions = [n for each in heard for n in each.among(completions, task_ids)]
        environments = [getattr(each, "environment", None) for each in completions]
        rewards[:, positions + unscored_rollouts(environments)] = math.nan
        return rewards

    return masked
