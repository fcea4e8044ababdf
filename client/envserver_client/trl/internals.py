"""The names inside TRL that the adapter relies on, and that a later TRL is free to change.

Most are looked for on the call stack, where a missing one would only look like a missing trainer.
Training would go on, with the wrong tools or rewards.
"""

import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType

from envserver_client.errors import RequestError

_CHECKED_WITH = "1.20"
_OF_A_BATCH = (
    "environment_factories environments _batch_environments _env_tools _is_vlm _tokenizer "
    "prompt_ids_list completion_ids_list tool_mask_list"
)
_RELIED_ON = {
    "GRPOTrainer": f"{_OF_A_BATCH} _calculate_rewards",
    "DistillationTrainer": _OF_A_BATCH,
    "RLOOTrainer": "_calculate_rewards",
    "AsyncRolloutLoop": "environment_factories dataset _run _calculate_rewards generate_one",
}
"""By class: its attributes, and the variables of its methods."""


def checked_trainers() -> list[type]:
    """The classes that the program has imported. Raises if one lacks a name."""
    modules = [each for name, each in sys.modules.copy().items() if name.startswith("trl.")]
    found = {getattr(module, "__dict__", {}).get(name) for module in modules for name in _RELIED_ON}
    return [_checked(each) for each in found if each and each.__module__.startswith("trl.")]


@functools.cache
def _checked(trainer: type) -> type:
    missing = set(_RELIED_ON.get(trainer.__name__, "").split())
    for base in (each for each in trainer.__mro__ if each.__module__.startswith("trl.")):
        missing -= vars(base).keys()
        for method in filter(inspect.isfunction, vars(base).values()):
            missing -= set(_names_in(inspect.unwrap(method).__code__))
    if missing:
        raise RequestError(
            f"The {trainer.__name__} of TRL {sys.modules['trl'].__version__} has no "
            f"{', '.join(sorted(missing))}, without which tools or rewards would be wrong. "
            f"Upgrade envserver, or install 'trl=={_CHECKED_WITH}.*'."
        )
    return trainer


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_varnames, *code.co_cellvars)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
