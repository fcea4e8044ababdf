"""What users' programs can depend on. Run it as a module to add what is new to the record.

Each thing has its arguments in order. Those after `*` go by name, and `=` marks an optional one.
"""

import functools
import importlib
import inspect
import itertools
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import typer
from fastapi.routing import iter_route_contexts

from envserver.cli.app import _app_for
from envserver.episodes.limits import Limits
from envserver.server.app import _environment_app
from envserver_mlops.__main__ import app as mlops_app
from tests.sums import SUMS

PROJECT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("public-names.txt")
EACH_TOOL = "a method for each tool"


@functools.cache
def listed_names():
    """`{module: {name: (can be called, members)}}`, as the page has them."""
    _, *parts = re.split(r"(?m)^## `(.+)`$", (PROJECT / "docs/public-names.md").read_text())
    return {
        module: {
            name: (bool(call), members)
            for names, members in re.findall(r"(?m)^\| (`.+?) \|(.*)\|$", section)
            for name, call in re.findall(r"`(\w+)(\(\))?`", names)
        }
        for module, section in zip(parts[::2], parts[1::2], strict=True)
    }


@functools.cache
def commands():
    """By their whole names, such as `envserver lake sql`."""

    def walk(name, command):
        yield name, command
        for word, inner in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {word}", inner)

    programs = {"envserver": _app_for([]), "envserver_mlops": mlops_app}
    return {
        name: command
        for program, app in programs.items()
        for name, command in walk(program, typer.main.get_command(app))
    }


def surface():
    return {
        **dict(_python_names()),
        **{name: _options_of(command) for name, command in commands().items()},
        "limits": _arguments_of(Limits),
        **dict(_routes()),
    }


def recorded():
    lines = (line.partition(":") for line in RECORD.read_text().splitlines())
    return {name: arguments.split() for name, _, arguments in lines}


def breaks(before, now):
    """Whether a call that was right before could be wrong now."""
    placed, now_placed = (
        [each.rstrip("=") for each in itertools.takewhile(lambda each: each != "*", arguments)]
        for arguments in (before, now)
    )
    return (
        now_placed[: len(placed)] != placed
        or any(each not in now and f"{each}=" not in now for each in before if each != "*")
        or any(each not in before for each in now if each[0] != "*" and each[-1] != "=")
    )


def broken(before, now):
    return [name for name in before if name not in now or breaks(before[name], now[name])]


def _python_names():
    for module, names in listed_names().items():
        for name, (can_be_called, members) in names.items():
            thing = getattr(importlib.import_module(module), name)
            yield f"{module}.{name}", _arguments_of(thing) if can_be_called else []
            own = [each for each in vars(thing) if each[0] != "_"] if EACH_TOOL in members else []
            for member in own + re.findall(r"`(\w+)`", members):
                assert _has(thing, member), f"{module}.{name} has no {member}."
                found = getattr(thing, member, None)
                arguments = _arguments_of(found) if inspect.isroutine(found) else []
                yield f"{module}.{name}.{member}", arguments


def _has(owner, member):
    return (
        hasattr(owner, member)
        or any(member in inspect.get_annotations(each) for each in owner.__mro__)
        or re.search(rf"self\.{member}\b", inspect.getsource(owner))
    )


def _arguments_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an error with Python's own constructor
        return []
    placed, named = [], []
    for each in parameters:
        name = {each.VAR_POSITIONAL: "*args", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        group = named if each.kind >= each.VAR_POSITIONAL else placed
        group += [] if name == "self" else [name + "=" * (each.default is not each.empty)]
    return placed + ["*"] * bool(named) + named


def _options_of(command):
    placed, named = [], []
    for each in command.params:
        mark = "" if each.required else "="
        if each.param_type_name == "argument":
            placed.append(f"ARGUMENT{mark}")
        elif not each.hidden:
            named += [flag + mark for flag in (*each.opts, *each.secondary_opts)]
            named += [f"{each.envvar}="] if each.envvar else []
    return [*placed, "*", *named]


def _routes():
    """With the fields of each one's query and body."""
    app = _environment_app(Mock(loaded=SUMS, manager=Mock(member=None)), [SUMS.name], [])
    described = app.openapi()
    for route in iter_route_contexts(app.routes):
        if route.path.startswith("/web/"):  # the playground's own
            continue
        for method in route.methods or ["WEBSOCKET"]:
            operation = described["paths"].get(route.path, {}).get(method.lower(), {})
            fields = {each["name"]: each["required"] for each in operation.get("parameters", [])}
            for model in re.findall(r"schemas/(\w+)", str(operation.get("requestBody"))):
                body = described["components"]["schemas"][model]
                fields |= {name: name in body.get("required", []) for name in body["properties"]}
            named = [name + "=" * (not is_required) for name, is_required in fields.items()]
            yield f"{method} {route.path.replace(SUMS.name, 'NAME')}", ["*", *named]


if __name__ == "__main__":
    if lost := broken(recorded(), now := surface()):
        sys.exit(f"This would break programs that use: {', '.join(lost)}.")
    RECORD.write_text("".join(" ".join([f"{name}:", *now[name]]) + "\n" for name in sorted(now)))
