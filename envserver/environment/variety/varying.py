"""Draws one variety of an environment's tools. It depends on no task, since TRL's cannot."""

import keyword
import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from envserver.environment.tools import RESERVED_NAMES, SUBMIT, Tool
from envserver.environment.variety.showing import reworded
from envserver.environment.variety.words import CASES, PREFIXES, other_description, other_name
from envserver_protocol.replies import ShownTool, ToolDescription

TRIES = 10


def vary(
    tools: Mapping[str, Tool], tool_sets: Sequence[Collection[str]], seed: int
) -> list[ShownTool]:
    """`submit` is only moved, since prompts and trainers name it."""
    dice = random.Random(seed)
    chosen = dice.choice(tool_sets)
    offered = [name for name in tools if name in chosen and name != SUBMIT]
    tool_case, argument_case = dice.choice(CASES), dice.choice(CASES[:2])
    prefix = dice.choice(PREFIXES)
    names = _renamed(
        offered, lambda name: other_name(name, tool_case, dice, prefix), {*tools, *RESERVED_NAMES}
    )
    shown = (
        [ShownTool(tool=SUBMIT, description=tools[SUBMIT].description)] if SUBMIT in tools else []
    )
    for name in offered:
        own = tools[name].description.input_schema["properties"]
        arguments = _renamed(own, lambda each: other_name(each, argument_case, dice), own)
        description = _described(tools[name].description, names, arguments, dice)
        shown.append(ShownTool(tool=name, description=description, arguments=arguments))
    dice.shuffle(shown)
    return shown


def _renamed(
    names: Iterable[str], draw: Callable[[str], str], taken: Collection[str]
) -> dict[str, str]:
    """None gets a name that another has, or had."""
    renamed: dict[str, str] = {}
    for name in names:
        drawn = (draw(name) for _ in range(TRIES))
        unfit = {*taken, *renamed.values(), *keyword.kwlist} - {name}
        renamed[name] = next((each for each in drawn if each not in unfit), name)
    return renamed


def _described(
    original: ToolDescription,
    tools: Mapping[str, str],
    arguments: Mapping[str, str],
    dice: random.Random,
) -> ToolDescription:
    names, schema = {**tools, **arguments}, dict(original.input_schema)
    properties = dice.sample(list(schema["properties"].items()), len(arguments))
    schema["properties"] = {arguments[name]: dict(about) for name, about in properties}
    for about in schema["properties"].values():
        if "description" in about:
            about["description"] = reworded(about["description"], names)
    if "required" in schema:
        schema["required"] = [arguments[name] for name in schema["required"]]
    description = other_description(reworded(original.description, names), dice)
    return ToolDescription(name=tools[original.name], description=description, input_schema=schema)
