"""Shows each row only the tools of its task.

TRL's own way is a dict of factories with a key for each set of tools, which every row must name.
That would rule out training with no data set, rows of the user's own, and a large source, whose
tools are not known beforehand. So a rollout's class has them all, and the rest are hidden.
"""

from collections.abc import Collection, Sequence
from typing import Any


def without(hidden: Collection[str], tools: Sequence[Any]) -> list[Any]:
    return [tool for tool in tools if getattr(tool, "__name__", None) not in hidden]


def hide_from_row(trainer: Any, rollout: object, hidden: frozenset[str]) -> list[Any] | None:
    """Call it from `reset`, after which TRL renders the prompts. Gives the row's tools, if known.

    AsyncGRPOTrainer has no batch, and `async_grpo` hides them there.
    """
    batch = getattr(trainer, "environments", None) or ()
    if rollout not in batch:
        return None
    row = batch.index(rollout)
    key = trainer._batch_environments[row]
    tools = without(hidden, trainer._env_tools[key])
    trainer._batch_environments[row] = key, hidden
    trainer._env_tools[key, hidden] = tools
    return tools
