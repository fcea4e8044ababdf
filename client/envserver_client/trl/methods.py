"""Makes the methods from which TRL derives the tools that it shows to the model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from envserver_client.background import awaiting, blocking
from envserver_client.schemas import argument_descriptions, signature_of
from envserver_client.training.observations import Content
from envserver_client.trl.rollout import Rollout


def rollout_class(name: str, tools: Sequence[Mapping[str, Any]], *, sync: bool) -> type[Rollout]:
    """TRL logs the reward under the class's name."""
    return type(name, (Rollout,), {tool["name"]: _method(tool, sync=sync) for tool in tools})


def _method(tool: Mapping[str, Any], *, sync: bool) -> Any:
    name, schema = tool["name"], tool["input_schema"]
    descriptions = argument_descriptions(schema)

    # They take anything, so that the server judges a model's arguments and records the step.
    def blocking_method(self: Rollout, /, *values: object, **named: object) -> Content:
        return blocking(self._call(name, dict(zip(descriptions, values, strict=False)) | named))

    async def async_method(self: Rollout, /, *values: object, **named: object) -> Content:
        arguments = dict(zip(descriptions, values, strict=False)) | named
        return await awaiting(self._call(name, arguments))

    method: Any = blocking_method if sync else async_method
    signature = signature_of(schema)
    method.__name__ = method.__qualname__ = name
    method.__signature__ = signature
    method.__annotations__ = {
        parameter.name: parameter.annotation
        for parameter in signature.parameters.values()
        if parameter.annotation is not inspect.Parameter.empty
    }
    lines = [f"    {argument}: {' '.join(text.split())}" for argument, text in descriptions.items()]
    method.__doc__ = "\n".join([tool["description"], *(["", "Args:", *lines] if lines else [])])
    return method
