"""Fits `max_completion_length` to the tasks, since TRL ends a rollout that outgrows it."""

import logging
import warnings

from envserver_client.trl.trainer import Caller

# Code and command output take more tokens than prose does.
_BYTES_A_TOKEN = 3
_TOKENS_FOR_TOOLS = 2048

logger = logging.getLogger("envserver_client.trl")


def tokens_for_tools(observation_bytes: int | None) -> int:
    """Room for a few calls, however short the reference is, or for two results that are cut."""
    if observation_bytes is None:
        return _TOKENS_FOR_TOOLS
    return 2 * observation_bytes // _BYTES_A_TOKEN


def fit_length(caller: Caller, name: str, needed: int) -> None:
    """Raises TRL's default, and warns of any other value that is too small.

    Call it from the trainer's constructor, which reads the setting only later.
    """
    given, config = caller.setting("max_completion_length"), caller.config
    if given is None or given >= needed:
        return
    context = caller.context_length
    if _is_default(caller) and caller.constructor_arguments:
        # The other half is for the prompt. The asynchronous loop is kept within its context anyway.
        fitted = min(needed, context // 2) if context else needed
        if fitted > given:
            config.max_completion_length = config.envserver_fitted_length = given = fitted
            logger.warning(
                "max_completion_length is raised to %d for the tasks of %s.", given, name
            )
    # To AsyncGRPOTrainer it is the length of one turn.
    if given < needed and not caller.is_async_loop:
        beside = f" The model's context of {context} tokens must hold that and the prompt."
        warnings.warn(
            f"max_completion_length={given} counts tool results too, and TRL ends a rollout that "
            f"outgrows it, however well that was going. For the tasks of {name}, set it to "
            f"{needed}.{beside if context and needed > context // 2 else ''}",
            stacklevel=2,
        )


def _is_default(caller: Caller) -> bool:
    """Or what it was raised to for another environment of a mix."""
    config, given = caller.config, caller.setting("max_completion_length")
    defaults = [
        vars(base)["max_completion_length"]
        for base in type(config).__mro__
        if base.__module__.startswith("trl.") and "max_completion_length" in vars(base)
    ]
    if given == caller.setting("envserver_fitted_length"):
        return True
    # A 512 that the user wrote is another object than TRL's. The loop has only a pickled copy.
    return any(given == each if caller.is_async_loop else given is each for each in defaults[:1])
