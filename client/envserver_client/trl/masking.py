"""Keeps a rollout whose episode has no reward out of its group.

TRL does that only if every reward function gives None, and otherwise counts ours as 0. It has no
hook between the functions and their sum, so its `_calculate_rewards` is wrapped.
"""

import inspect
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

Source = Callable[[Sequence[Any], Sequence[object]], Collection[int]]
"""Given a batch's completions and environments, it gives the positions of the unscored."""


class _Masking:
    def __init__(self, trainer: Any) -> None:
        self.sources: set[Source] = set()
        self._trainer = trainer
        self._calculate = trainer._calculate_rewards

    def __call__(
        self, inputs: Any, prompts: Any, completions: Any, *more: Any, **named: Any
    ) -> Any:
        """The rewards have a row for each rollout of every rank."""
        import torch
        from accelerate.utils import gather

        rewards = self._calculate(inputs, prompts, completions, *more, **named)
        unscored = torch.zeros(len(completions), device=rewards.device)
        unscored[self._unscored(completions, getattr(self._trainer, "environments", None))] = 1
        return rewards.masked_fill(gather(unscored).bool().unsqueeze(1), math.nan)

    def _unscored(self, completions: Any, environments: Sequence[object] | None) -> list[int]:
        return [n for source in self.sources for n in source(completions, environments or ())]


class _AsyncMasking(_Masking):
    async def __call__(self, group: Any) -> Any:  # type: ignore[override]
        """The rewards have a column for each rollout of the group."""
        rewards = await self._calculate(group)
        environments = [getattr(each, "environment", None) for each in group.completions]
        rewards[:, self._unscored(group.completions, environments)] = math.nan
        return rewards


def mask_in(trainer: Any, source: Source) -> None:
    """Every rank must call it before the first batch."""
    if (calculate := getattr(trainer, "_calculate_rewards", None)) is None:
        return
    if not isinstance(calculate, _Masking):
        is_async = inspect.iscoroutinefunction(calculate)
        calculate = (_AsyncMasking if is_async else _Masking)(trainer)
        trainer._calculate_rewards = calculate
    calculate.sources.add(source)


def is_masked_in(trainer: Any, source: Source) -> bool:
    return source in getattr(getattr(trainer, "_calculate_rewards", None), "sources", ())
