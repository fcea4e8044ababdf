"""What TRL does not pass to an environment, found among its callers instead.

This is what lets a user add two arguments to the trainer and nothing else. All that looks at the
call stack is here, and every finding is optional: without one, episodes are played and graded.
Where the trainer is not among the callers, `callback` supplies it. A name of TRL's that is looked
for here belongs in `internals` too.
"""

import inspect
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from envserver_client.trl.replies import Turn

_NEAREST_CALLERS = 8

# Weak, since a trainer that fails gets no `on_train_end`, and must not keep its model in memory.
_in_training: weakref.ref[Any] | None = None


@dataclass(frozen=True)
class Caller:
    """Both are None when no trainer is calling."""

    trainer: Any = None
    config: Any = None
    constructor_arguments: Mapping[str, Any] = field(default_factory=dict)
    """Empty once the trainer has been made."""

    def setting(self, name: str) -> Any:
        return getattr(self.config, name, None)

    @property
    def refuses_async_tools(self) -> bool:
        return any(base.__name__ == "DistillationTrainer" for base in type(self.trainer).__mro__)

    @property
    def is_async_loop(self) -> bool:
        """AsyncGRPOTrainer's rollout loop, which stands for it in the process that plays."""
        return hasattr(self.trainer, "generate_one")

    @property
    def has_vision(self) -> bool:
        return bool(getattr(self.trainer, "_is_vlm", False))

    @property
    def dataset_transform(self) -> object:
        dataset = getattr(self.trainer, "dataset" if self.is_async_loop else "train_dataset", None)
        settings = getattr(dataset, "format", {})
        return settings.get("format_kwargs", {}).get("transform")

    @property
    def context_length(self) -> int | None:
        """In the constructor."""
        config = getattr(self.constructor_arguments.get("model"), "config", None)
        own = getattr(getattr(config, "text_config", config), "max_position_embeddings", None)
        return min(filter(None, (own, self.setting("vllm_max_model_length"))), default=None)

    def task_ids(self) -> set[str] | None:
        """In the constructor: those of its rows. None if they may be of any task."""
        given = map(self.constructor_arguments.get, ("train_dataset", "eval_dataset", "dataset"))
        datasets = [each for each in given if each is not None]
        for each in datasets:
            is_fixed = getattr(each, "format", {}).get("type", "custom") != "custom"
            if not is_fixed or "task_id" not in each.column_names:
                return None
        columns = (each.select_columns("task_id")[:]["task_id"] for each in datasets)
        return {str(name) for column in columns for name in column} or None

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


def schemas_of(tools: Sequence[Any]) -> list[dict[str, Any]]:
    from transformers.utils import get_json_schema

    return [tool if isinstance(tool, dict) else get_json_schema(tool) for tool in tools]


def callback(trainer: Any) -> Any:
    """A `TrainerCallback` that makes `trainer` known to the adapter while it trains.

    Give it to `trainer.add_callback` if your own code calls the adapter from another thread, or
    through many wrappers. Otherwise the adapter finds its trainer by itself.
    """
    from transformers import TrainerCallback

    class EnvserverCallback(TrainerCallback):  # type: ignore[misc]
        def on_train_begin(self, *_: object, **__: object) -> None:
            global _in_training
            _in_training = weakref.ref(trainer)

        def on_train_end(self, *_: object, **__: object) -> None:
            global _in_training
            _in_training = None

    return EnvserverCallback()


def calling_trainer() -> Caller:
    """The stack comes first, since the callback's trainer may be an earlier one that failed."""
    for frame in _callers():
        names = frame.f_locals
        trainer = names.get("self")
        if hasattr(trainer, "environment_factories"):
            if frame.f_code.co_name == "__init__":
                return _in_constructor(names)
            return Caller(
                trainer, getattr(trainer, "args", None) or getattr(trainer, "config", None)
            )
    if (loop := _running_loop()).trainer is not None:
        return loop
    trainer = _in_training and _in_training()
    return Caller(trainer, getattr(trainer, "args", None))


def trainer_being_made() -> Caller:
    """One whose constructor has not come to its environments yet, or that has none."""
    for frame in _callers():
        is_trls = frame.f_globals.get("__name__", "").startswith("trl.")
        is_constructor = is_trls and frame.f_code.co_name == "__init__"
        if is_constructor and hasattr(frame.f_locals["self"], "_calculate_rewards"):
            return _in_constructor(frame.f_locals)
    return Caller()


def _in_constructor(names: Mapping[str, Any]) -> Caller:
    """A trainer does not hold its config yet."""
    trainer = names["self"]
    return Caller(trainer, names.get("args") or getattr(trainer, "config", None), dict(names))


def calling_batch() -> Mapping[str, Any]:
    """While rewards are collected: the arguments that TRL would give a reward function."""
    for frame in _callers():
        names = frame.f_locals
        if frame.f_code.co_name == "get_reward" and "environments" in names:
            return {"environments": names["environments"], **names.get("kwargs", {})}
    return {"environments": getattr(calling_trainer().trainer, "environments", None)}


def last_turns(batch: Mapping[str, Any], size: int) -> Sequence[Turn | None]:
    """While rewards are collected: the tokens of each of the batch's last messages."""
    for frame in _callers():
        names = frame.f_locals
        tokenizer = getattr(names.get("self"), "_tokenizer", None)
        if tokenizer is not None and len(names.get("prompt_ids_list", ())) == size:
            masks = names.get("tool_mask_list") or [None] * size
            rows = zip(names["prompt_ids_list"], names["completion_ids_list"], masks, strict=True)
            return [Turn.last_of(tokenizer, *row) for row in rows]
    loop = _running_loop().trainer
    if loop is None or not {"prompts", "completion_ids"} <= batch.keys():
        return [None] * size
    render = {"add_generation_prompt": True, "return_dict": False, **loop.chat_template_kwargs}
    rows = zip(batch["prompts"], batch["completions"], batch["completion_ids"], strict=True)
    return [
        Turn(loop.tokenizer, loop.tokenizer.apply_chat_template(prompt, **render), ids)
        if len(completion) == 1  # the ids of several turns cannot be told apart
        else None
        for prompt, completion, ids in rows
    ]


def _running_loop() -> Caller:
    """AsyncGRPOTrainer's loop has its process's main thread, and calls us from others."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None:
        if frame.f_code.co_qualname == "AsyncRolloutLoop._run":
            loop = frame.f_locals["self"]
            return Caller(loop, loop.config)
        frame = frame.f_back
    return Caller()


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    outside = 0
    while frame is not None and outside < _NEAREST_CALLERS:
        if not frame.f_globals.get("__name__", "").startswith("envserver_client"):
            outside += 1
            yield frame
        frame = frame.f_back
