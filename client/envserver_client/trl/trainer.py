"""What TRL does not pass to an environment, found among its callers instead.

This is what lets a user add two arguments to the trainer and nothing else. All that looks at the
call stack is here, and every finding is optional: without one, episodes are played and graded.
"""

import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

_NEAREST_CALLERS = 8


def calling_trainer() -> Any | None:
    """The trainer that is making or resetting an environment."""
    for frame in _callers():
        caller = frame.f_locals.get("self")
        if hasattr(caller, "environment_factories") and hasattr(caller, "args"):
            return caller
    return None


def calling_batch() -> Mapping[str, Any]:
    """While rewards are collected: the arguments that TRL would give a reward function."""
    for frame in _callers():
        names = frame.f_locals
        if frame.f_code.co_name == "get_reward" and "environments" in names:
            return {"environments": names["environments"], **names.get("kwargs", {})}
    trainer = calling_trainer()
    return {"environments": trainer.environments} if trainer else {}


def refuses_async_tools(trainer: Any) -> bool:
    return any(base.__name__ == "DistillationTrainer" for base in type(trainer).__mro__)


def setting(trainer: Any, name: str) -> Any:
    return getattr(getattr(trainer, "args", None), name, None)


def labels_of(trainer: Any, state: Any = None) -> dict[str, object]:
    """Where in a training run an episode is played. `state` is a reward function's argument."""
    model = getattr(trainer, "model", None)
    output_dir = setting(trainer, "output_dir")
    labels = {
        "run": setting(trainer, "run_name") or (output_dir and Path(output_dir).name),
        "step": getattr(state or getattr(trainer, "state", None), "global_step", None),
        "rank": int(os.environ.get("RANK", 0)),
        "phase": None if model is None else "train" if model.training else "eval",
        "model": getattr(getattr(model, "config", None), "name_or_path", None) or None,
        "temperature": setting(trainer, "temperature"),
    }
    return {name: value for name, value in labels.items() if value is not None}


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    outside = 0
    while frame is not None and outside < _NEAREST_CALLERS:
        if not frame.f_globals.get("__name__", "").startswith("envserver_client"):
            outside += 1
            yield frame
        frame = frame.f_back
