"""A tool's schema as the fields of a form, and what was typed into them as its arguments."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import from_json

from envserver_protocol.replies import ToolDescription

Kind = Literal["text", "number", "choice", "json"]


@dataclass(frozen=True)
class FormField:
    name: str
    kind: Kind
    description: str
    required: bool
    default: str
    choices: Mapping[str, object]
    """By the text that stands for each."""

    def read(self, typed: str) -> object:
        if self.kind == "choice":
            return self.choices.get(typed, typed)
        if self.kind != "text":
            with contextlib.suppress(ValueError):  # the tool then says what it expects
                return from_json(typed, allow_inf_nan=False)
        return typed


def fields_of(tool: ToolDescription) -> list[FormField]:
    root, fields = tool.input_schema, []
    for name, outer in root.get("properties", {}).items():
        schema = _without_null(outer, root)
        values = [True, False] if schema.get("type") == "boolean" else schema.get("enum", [])
        kinds: dict[str, Kind] = {"string": "text", "integer": "number", "number": "number"}
        fields.append(
            FormField(
                name=name,
                kind="choice" if values else kinds.get(str(schema.get("type")), "json"),
                description=outer.get("description", ""),
                required=name in root.get("required", ()),
                default="" if outer.get("default") is None else _shown(outer["default"]),
                choices={_shown(value): value for value in values},
            )
        )
    return fields


def arguments_from(tool: ToolDescription, typed: Mapping[str, str]) -> dict[str, object]:
    """An optional field that is empty takes its default."""
    return {
        field.name: field.read(typed.get(field.name, ""))
        for field in fields_of(tool)
        if typed.get(field.name) or field.required
    }


def _without_null(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Mapping[str, Any]:
    choices = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    if len(choices) != 1:
        return {}
    name = choices[0].get("$ref", "").removeprefix("#/$defs/")
    return {**root.get("$defs", {}).get(name, {}), **choices[0]}


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
