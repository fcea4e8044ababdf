"""Plays a subclass of OpenEnv's `Environment`, as its own server would."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Iterator
from typing import Any

# OpenEnv does without its web page if gradio is missing, and is then imported much sooner.
sys.modules["gradio"] = None  # type: ignore[assignment]
with contextlib.suppress(ImportError):
    # An environment's package usually imports its client too.
    import openenv.core.env_client  # noqa: F401
del sys.modules["gradio"]

from openenv.core.env_server import Action, Environment  # noqa: E402
from openenv.core.env_server.mcp_environment import MCPEnvironment  # noqa: E402
from openenv.core.env_server.mcp_types import CallToolAction, ListToolsAction  # noqa: E402
from pydantic import ValidationError  # noqa: E402

from .schemas import example_of, inlined  # noqa: E402
from .showing import ACT, description_of, text_of  # noqa: E402

EXAMPLES = 3


class Adapter:
    def __init__(self, settings: dict[str, Any]) -> None:
        module = importlib.import_module(settings["module"])
        self._make = functools.partial(getattr(module, settings["target"]), **settings["arguments"])
        self._named = settings["action"]
        self._env: Any = None

    def describe(self) -> dict[str, Any]:
        self._renew()
        speech = None
        if issubclass(self._action, CallToolAction):
            listed = self._call("step", ListToolsAction())
            tools = [(t.name, t.description, inlined(t.input_schema)) for t in listed.tools]
            if not tools:
                raise LookupError(f"it lists no tools. {listed.metadata or ''}")
        else:
            schema = inlined(self._action.model_json_schema())
            schema["properties"].pop("metadata", None)
            tools = [(ACT, description_of(self._action) or "Take one action.", schema)]
            if list(map(_is_free_text, schema["properties"].values())) == [True]:
                [speech] = schema["properties"]
        chosen = (tools[number % len(tools)] for number in range(EXAMPLES))
        return {
            "text": description_of(type(self._env)),
            "tools": [{"name": n, "description": text, "input_schema": s} for n, text, s in tools],
            "examples": [
                {"tool": name, "arguments": example_of({"type": "object", **schema}, number)}
                for number, (name, _, schema) in enumerate(chosen)
            ],
            "speech": speech,
        }

    def reset(self, seed: int, options: dict[str, Any]) -> dict[str, Any]:
        self._renew()
        parameters = inspect.signature(self._method("reset")).parameters.values()
        takes_seed = any(
            each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters
        )
        observation = self._call("reset", **({"seed": seed} if takes_seed else {}) | options)
        return {"text": _text_of(observation)}

    def step(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        is_call = issubclass(self._action, CallToolAction)
        try:
            action = self._action.model_validate(
                {"tool_name": tool, "arguments": arguments} if is_call else arguments
            )
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return {"text": f"The action is not valid. {'. '.join(problems)}.", "refused": True}
        observation = self._call("step", action)
        turn = {"reward": float(observation.reward or 0), "done": bool(observation.done)}
        if is_call and (problem := getattr(observation, "error", None)):
            return turn | {"text": str(getattr(problem, "message", problem)), "refused": True}
        if is_call and hasattr(observation, "result"):
            return turn | _shown_result(observation.result)
        return turn | {"text": _text_of(observation)}

    def _renew(self) -> None:
        if hasattr(self._env, "close"):
            self._call("close")
        self._env = self._make()
        if not isinstance(self._env, Environment):
            raise TypeError(f"{type(self._env).__name__} is not one of OpenEnv's environments.")

    @functools.cached_property
    def _action(self) -> Any:
        known = set(_subclasses(Action))
        own = {each for each in known if not each.__module__.startswith("openenv.")}
        if self._named:
            module, _, name = self._named.rpartition(":")
            if module:
                return getattr(importlib.import_module(module), name)
            found = {each for each in known if each.__name__ == name}
        elif isinstance(self._env, MCPEnvironment):
            return CallToolAction
        else:
            found = {each for each in known if each in self._annotations()} or own
        if len(found) != 1:
            names = ", ".join(sorted(each.__name__ for each in own)) or "none"
            raise LookupError(
                "Its action class is not clear. Name it with the option ,action=CLASS or "
                f",action=MODULE:CLASS. Those that it imports are: {names}."
            )
        return found.pop()

    def _annotations(self) -> list[object]:
        """The type of the action that `step` takes, and the arguments of its base class."""
        bases = getattr(type(self._env), "__orig_bases__", ())
        found = [argument for base in bases for argument in typing.get_args(base)]
        with contextlib.suppress(NameError, StopIteration):
            step = self._method("step")
            found.append(
                typing.get_type_hints(step).get(next(iter(inspect.signature(step).parameters)))
            )
        return found

    def _method(self, name: str) -> Any:
        """Of its blocking and its asynchronous form, the one that was overridden last."""
        forms = (f"{name}_async", name)
        kinds = inspect.getmro(type(self._env))
        own = (each for kind in kinds for each in forms if each in vars(kind))
        return getattr(self._env, next(own))

    def _call(self, name: str, /, *values: object, **named: object) -> Any:
        result = self._method(name)(*values, **named)
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()


def _is_free_text(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "string" and not {"enum", "const"} & schema.keys()


def _subclasses(kind: type[object]) -> Iterator[type]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)


def _text_of(observation: Any) -> str:
    """Its metadata is like Gymnasium's `info`, except where it has nothing else to show."""
    fields = observation.model_dump(exclude={"reward", "done", "metadata"}) or observation.metadata
    values = list(fields.values())
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return text_of(fields) if fields else ""


def _shown_result(result: Any) -> dict[str, Any]:
    if not hasattr(result, "content"):
        return {"text": text_of(result)}
    images = [each for each in result.content if each.type == "image"]
    return {
        "text": "\n".join(each.text for each in result.content if each.type == "text"),
        "images": [
            {"media_type": each.mimeType, "data": each.data}
            for each in images
            if each.mimeType in ("image/png", "image/jpeg")
        ],
    }
