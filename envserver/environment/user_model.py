"""A second model that an environment calls, and how to tell that it does."""

import dis
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, Protocol

NAME = "user_model"


class UserModel(Protocol):
    async def chat(self, messages: Sequence[Mapping[str, Any]], **sampling: object) -> str:
        """Its next turn, without reasoning. `sampling` has more fields, such as `temperature`.

        The reply is journalled, so a resume, a fork and a replay do not ask again. Let its errors
        pass: an outage leaves the episode unscored, and a refusal has it graded as it stands.
        """


@functools.cache
def reads_user_model(definition: type) -> bool:
    """Whether its methods read that attribute, and it is not one of the class's own making."""
    members = (each for base in definition.__mro__ for each in vars(base).values())
    uses = {use for member in members for use in _uses_in(_code_of(member))}
    return bool(uses) and "STORE_ATTR" not in uses and not hasattr(definition, NAME)


def _code_of(member: object) -> object:
    function = member.fget if isinstance(member, property) else member
    if not inspect.isfunction(function):
        return None
    return getattr(inspect.unwrap(function), "__code__", None)


def _uses_in(code: object) -> Iterator[str]:
    if isinstance(code, CodeType):
        if NAME in code.co_names:
            uses = {step.opname for step in dis.get_instructions(code) if step.argval == NAME}
            yield from uses & {"LOAD_ATTR", "STORE_ATTR"}
        for inner in code.co_consts:
            yield from _uses_in(inner)
