"""Turns a tool's JSON Schema into Python's terms, for typed clients and for TRL."""

import functools
import inspect
import operator
from collections.abc import Mapping
from typing import Any, Literal

Schema = Mapping[str, Any]

_SIMPLE_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "null": type(None),
}
# A schema may refer to itself.
_DEEPEST = 5


def resolved(schema: Schema, root: Schema) -> Schema:
    name = schema.get("$ref", "").removeprefix("#/$defs/")
    return {**root.get("$defs", {}).get(name, {}), **schema}


def python_type(schema: Schema, root: Schema, depth: int = 0) -> Any:
    """The nearest type. Bounds are left out, and an object is a dict."""
    schema = resolved(schema, root)
    if depth > _DEEPEST:
        return Any
    if "enum" in schema or "const" in schema:
        return Literal[tuple(schema.get("enum") or [schema["const"]])]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return functools.reduce(operator.or_, (python_type(c, root, depth + 1) for c in choices))
    match schema.get("type"):
        case "array":
            item = python_type(schema.get("items", {}), root, depth + 1)
            return list[item]  # type: ignore[valid-type]
        case "object":
            return dict[str, Any]
        case str(name):
            return _SIMPLE_TYPES.get(name, Any)
    return Any


def signature_of(input_schema: Schema) -> inspect.Signature:
    """Of a method. An argument that a default precedes must be given by name."""
    kind: inspect._ParameterKind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("self", kind)]
    for name, schema in input_schema.get("properties", {}).items():
        required = name in input_schema.get("required", ())
        if required and parameters[-1].default is not inspect.Parameter.empty:
            kind = inspect.Parameter.KEYWORD_ONLY
        default = inspect.Parameter.empty if required else schema.get("default")
        annotation = python_type(schema, input_schema)
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
    return inspect.Signature(parameters)


def argument_descriptions(input_schema: Schema) -> dict[str, str]:
    """transformers refuses a tool with an undescribed argument, so its name stands in."""
    return {
        name: schema.get("description") or f"The {name.replace('_', ' ')}."
        for name, schema in input_schema.get("properties", {}).items()
    }
