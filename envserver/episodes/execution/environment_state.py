"""Carries an environment's `state` through the journal, and notices what it keeps elsewhere."""

import functools
import hashlib
import inspect
import json
import pickle
import threading
import types
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from envserver.environment.base import Environment
from envserver.environment.folders import PACKAGE_PREFIX
from envserver.episodes.errors import ResumeError
from envserver.episodes.users.journalled import JournalledUser
from envserver.journal import Trajectory
from envserver.sandbox.limits import MIB

# A new instance is given these again.
_GIVEN = ("task", "seed", "sandbox", "fresh_sandbox", "fresh_call", "shared", "state")
# They are read after every step. Larger ones count as changed.
MOST_COMPARED_BYTES = MIB
# Pickle cannot look into them, and they keep nothing from one step to the next.
_STATELESS = (type, types.ModuleType, type(threading.Lock()), type(threading.RLock()))
_OWN_PACKAGES = ("envserver", "envserver_protocol", "envserver_client")


def dump_state(environment: Environment[Any]) -> dict[str, Any] | None:
    state = environment.state
    return None if state is None else state.model_dump(mode="json", by_alias=True)


def state_type_of(environment: Environment[Any]) -> str | None:
    return None if environment.state is None else _name(type(environment.state))


def load_state(environment: Environment[Any], trajectory: Trajectory) -> None:
    saved = trajectory.checkpoint
    if saved.state is not None:
        model = _model_named(saved.state_type or "", type(environment))
        environment.state = model.model_validate_json(json.dumps(saved.state))


def attributes_digest(environment: Environment[Any]) -> object:
    """It changes when one of its own attributes does, at any depth.

    A `cached_property` is left out, since a new instance computes it again.
    """
    plain = object.__getstate__(environment)
    slots = plain[1] if isinstance(plain, tuple) else {}
    own = {
        name: value
        for name, value in (vars(environment) | slots).items()
        if name not in _GIVEN
        and not isinstance(value, JournalledUser)
        and not isinstance(getattr(type(environment), name, None), functools.cached_property)
    }
    if unsaved := _unsaved_parts(environment.state):
        own["state"] = unsaved
    if not own:
        return None
    given = [environment, *(getattr(environment, name, None) for name in _GIVEN)]
    digest = _BoundedDigest()
    try:
        _AnyPickler(digest, given).dump(own)
    except Exception:  # too large, too deep, or closed to pickle, as a generator or a database is
        return object()
    return digest.hash.digest()


def _unsaved_parts(state: BaseModel | None) -> dict[str, object]:
    """Its private attributes and excluded fields, which `dump_state` leaves out."""
    if not isinstance(state, BaseModel):
        return {}
    excluded = (name for name, field in type(state).model_fields.items() if field.exclude)
    return {name: getattr(state, name) for name in excluded} | (state.__pydantic_private__ or {})


class _BoundedDigest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > MOST_COMPARED_BYTES:
            raise OverflowError
        self.hash.update(data)


class _AnyPickler(pickle.Pickler):
    """A lock, a class or a function counts by its identity, and a closure also by its cells."""

    def __init__(self, file: _BoundedDigest, given: list[object]) -> None:
        super().__init__(file, protocol=4)
        self._given = set(map(id, given))

    def reducer_override(self, value: Any) -> Any:
        if value is int:
            return NotImplemented
        if id(value) in self._given or isinstance(value, (*_STATELESS, JournalledUser)):
            return int, (id(value),)
        if inspect.isroutine(value):
            cells = getattr(value, "__closure__", None) or ()
            return int, (id(value),), [cell.cell_contents for cell in cells]
        return value.__reduce_ex__(4)


def _model_named(name: str, definition: type) -> type[BaseModel]:
    """A class may have moved to another module, as it does when its environment's folder moves.

    It is sought among those that are loaded already, so that a journal can make us import nothing.
    """
    path = name.split(".")
    packages = {each.__module__.partition(".")[0] for each in definition.__mro__}

    def fit(model: type[BaseModel]) -> tuple[bool, bool, int]:
        own = _name(model).split(".")
        # A folder's package is named after the folder's path, which another folder may now have.
        has_stayed = own == path and not name.startswith(PACKAGE_PREFIX)
        common = sum(own[-n:] == path[-n:] for n in range(1, len(path) + 1))
        return has_stayed, own[0] in packages, common

    named = [
        model
        for model in _subclasses(BaseModel)
        if model.__name__ == path[-1]
        and (_name(model) == name or model.__module__.partition(".")[0] not in _OWN_PACKAGES)
    ]
    best = max(map(fit, named), default=None)
    fitting = [model for model in named if fit(model) == best]
    if len(set(map(_name, fitting))) != 1:
        raise ResumeError(f"The episode's state is a {name}, which no longer exists.")
    return fitting[0]


def _name(model: type) -> str:
    return f"{model.__module__}.{model.__qualname__}"


def _subclasses(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    """The newest first, in case a notebook has defined one twice."""
    for subclass in reversed(model.__subclasses__()):
        yield subclass
        yield from _subclasses(subclass)
