"""Reads `openenv:MODULE:CLASS` and `gym:ID`, and the options that follow them after commas."""

import ast
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from envserver.environment.errors import DefinitionError
from envserver.environment.folders import problem_with_name
from envserver.environment.score import RewardRange, is_range
from envserver_protocol.addresses import split_wrapped, wrapped_name
from envserver_protocol.problems import describe_problems

# For a constructor's argument that has the name of one of our options.
ARGUMENT = "arg."
MOST_SEEDS = 100_000
_MODULE = r"[A-Za-z_]\w*(?:\.\w+)*"
_FORMS = {
    "openenv": ("openenv:MODULE:CLASS", rf"({_MODULE}):(\w+)"),
    "gym": ("gym:ID or gym:MODULE:ID", rf"(?:({_MODULE}):)?([\w./-]+)"),
}


class Options(BaseModel):
    reward_range: RewardRange
    name: str
    path: str = "."
    package: list[str] = []
    requirements: str | None = None
    action: str | None = None
    prompt: str | None = None
    seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS)] = 1000
    max_steps: Annotated[int, Field(ge=1)] | None = None
    preview: bool = True


class Address(Options):
    kind: str
    module: str | None
    target: str
    """The class, or the id in Gymnasium's registry."""
    arguments: dict[str, JsonValue]
    """For its constructor."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises DefinitionError."""
        kind, place, pairs = split_wrapped(text)
        form, pattern = _FORMS[kind]
        if not (found := re.fullmatch(pattern, place)):
            raise DefinitionError(
                f"{text!r} is not of the form {form}, followed by options such as "
                ",reward_range=0:1. A module is written with dots, as in an import."
            )
        given: dict[str, Any] = {"name": wrapped_name(text), "package": [], "arguments": {}}
        for name, value in pairs:
            if name == "package":
                given[name].append(value)
            elif name in Options.model_fields:
                given[name] = value
            else:
                given["arguments"][name.removeprefix(ARGUMENT)] = _value_of(value)
        given["reward_range"] = _range_in(given, text)
        if problem := problem_with_name(given["name"]):
            raise DefinitionError(f"{problem} Set it with the option ,name=NAME.")
        try:
            return cls(kind=kind, module=found[1], target=found[2], **given)
        except ValidationError as error:
            raise DefinitionError(f"{text}: {describe_problems(error.errors())}.") from error

    @property
    def head(self) -> str:
        return ":".join(filter(None, [self.kind, self.module, self.target]))

    def __str__(self) -> str:
        low, high = self.reward_range
        plain = self.model_dump(include=set(Options.model_fields), exclude_defaults=True)
        plain["reward_range"] = f"{low!r}:{high!r}"
        pairs = [("package", each) for each in plain.pop("package", ())] + list(plain.items())
        pairs += [(ARGUMENT + name, json.dumps(value)) for name, value in self.arguments.items()]
        return ",".join([self.head, *(f"{name}={value}" for name, value in pairs)])


def _range_in(given: Mapping[str, str], text: str) -> RewardRange:
    if "reward_range" not in given:
        raise DefinitionError(
            f"{text} needs the option reward_range: the lowest and the highest return of an "
            f"episode, which become the rewards 0 and 1. Write {text},reward_range=LOW:HIGH "
            "with two numbers, such as 0:1 or -200:20."
        )
    with contextlib.suppress(ValueError):
        low, high = map(float, re.split(r":|,|\.\.", given["reward_range"].strip("()[]")))
        if is_range((low, high)):
            return low, high
    raise DefinitionError(
        "reward_range takes two finite numbers, the lower first, such as reward_range=-200:20. "
        f"It is {given['reward_range']!r}."
    )


def _value_of(text: str) -> Any:
    """As JSON or Python spells it, and otherwise the text itself."""
    with contextlib.suppress(ValueError):
        return json.loads(text)
    with contextlib.suppress(ValueError, TypeError, SyntaxError):
        return json.loads(json.dumps(ast.literal_eval(text)))
    return text
