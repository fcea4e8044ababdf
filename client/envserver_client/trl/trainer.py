"""What TRL does not pass to an environment, found among its callers instead.

This is what lets a user add two arguments to the trainer and nothing else. All that looks at the
call stack is here, and every finding is optional: without one, episodes are played and graded.
"""

import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

_NEAREST_CALLERS = 8


@dataclass(frozen=True)
class Caller:
    """Both are None when no trainer is calling."""

    trainer: Any = None
    config: Any = None

    def setting(self, name: str) -> Any:
        return getattr(self.config, name, None)

    @property
    def refuses_async_tools(self) -> bool:
        return any(base.__name__ == "DistillationTrainer" for base in type(self.trainer).__mro__)

    @property
    def has_vision(self) -> bool:
        return bool(getattr(self.trainer, "_is_vlm", False))

    @property
    def dataset_transform(self) -> object:
        settings = getattr(getattr(self.trainer, "train_dataset", None), "format", {})
        return settings.get("format_kwargs", {}).get("transform")

    def tools_shown(self, environment: str) -> list[dict[str, Any]] | None:
        """TRL derives their schemas anew from the methods, and adds the user's own tools."""
        by_environment = getattr(self.trainer, "_env_tools", {})
        if not (tools := by_environment.get(environment) or getattr(self.trainer, "tools", None)):
            return None
        from transformers.utils import get_json_schema

        return [tool if isinstance(tool, dict) else get_json_schema(tool) for tool in tools]

    def labels(self, state: Any = None) -> dict[str, object]:
        """Where in a training run an episode is played. `state` is a reward function's argument."""
        model = getattr(self.trainer, "model", None)
        output_dir = self.setting("output_dir")
        state = state or getattr(self.trainer, "state", None)
        step, steps = getattr(state, "global_step", None), getattr(state, "max_steps", 0)
        labels = {
            "run": self.setting("run_name") or (output_dir and Path(output_dir).name),
            "step": step,
            "progress": min(step / steps, 1.0) if step is not None and steps > 0 else None,
            "rank": int(os.environ.get("RANK", 0)),
            "phase": None if model is None else "train" if model.training else "eval",
            "model": getattr(getattr(model, "config", None), "name_or_path", None) or None,
            "temperature": self.setting("temperature"),
        }
        return {name: value for name, value in labels.items() if value is not None}


def calling_trainer() -> Caller:
    for frame in _callers():
        names = frame.f_locals
        trainer = names.get("self")
        if hasattr(trainer, "environment_factories"):
            # In its constructor, a trainer does not hold its config yet.
            return Caller(trainer, getattr(trainer, "args", None) or names.get("args"))
    return Caller()


def calling_batch() -> Mapping[str, Any]:
    """While rewards are collected: the arguments that TRL would give a reward function."""
    for frame in _callers():
        names = frame.f_locals
        if frame.f_code.co_name == "get_reward" and "environments" in names:
            return {"environments": names["environments"], **names.get("kwargs", {})}
    return {"environments": getattr(calling_trainer().trainer, "environments", None)}


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    outside = 0
    while frame is not None and outside < _NEAREST_CALLERS:
        if not frame.f_globals.get("__name__", "").startswith("envserver_client"):
            outside += 1
            yield frame
        frame = frame.f_back
