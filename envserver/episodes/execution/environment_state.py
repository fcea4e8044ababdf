"""Carries an environment's `state` through the journal."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from envserver.environment.base import Environment
from envserver.episodes.errors import ResumeError
from envserver.journal import Trajectory


def dump_state(environment: Environment[Any]) -> dict[str, Any] | None:
    state = environment.state
    return None if state is None else state.model_dump(mode="json", by_alias=True)


def state_type_of(environment: Environment[Any]) -> str | None:
    return None if environment.state is None else _name(type(environment.state))


def load_state(environment: Environment[Any], trajectory: Trajectory) -> None:
    saved = trajectory.checkpoint
    if saved.state is None:
        return
    # Among the models that are loaded already, so that a journal can make us import nothing.
    for model in _subclasses(BaseModel):
        if _name(model) == saved.state_type:
            environment.state = model.model_validate_json(json.dumps(saved.state))
            return
    raise ResumeError(f"The episode's state is a {saved.state_type}, which no longer exists.")


def _name(model: type) -> str:
    return f"{model.__module__}.{model.__qualname__}"


def _subclasses(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    """The newest first, in case a notebook has defined one twice."""
    for subclass in reversed(model.__subclasses__()):
        yield subclass
        yield from _subclasses(subclass)
