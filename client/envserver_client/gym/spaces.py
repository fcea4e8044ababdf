"""Spaces that hold exactly what an environment gives and takes."""

import string
from collections.abc import Mapping, Sequence
from typing import Any

import jsonschema
import numpy as np
from gymnasium import spaces

from envserver_client.schemas import Schema, resolved

_SAMPLED_LETTERS = list(string.ascii_lowercase)
_SAMPLED_LENGTH = 8


class AnyText(spaces.Space[str]):
    """Every string. Gymnasium's own `Text` refuses whatever is outside a fixed alphabet."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: None = None, probability: None = None) -> str:
        return _sample({"type": "string"}, {}, self.np_random)  # type: ignore[no-any-return]

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class ToolCalls(spaces.Space[dict[str, Any]]):
    """Every `{"tool_name", "arguments"}` that fits one of `tools`, and every message.

    A message is `{"type": "message", "content": TEXT}`. It is sampled only in a conversation.
    """

    def __init__(
        self, tools: Sequence[Mapping[str, Any]], *, is_conversation: bool = False
    ) -> None:
        super().__init__()
        self.is_conversation = is_conversation
        self.tools = list(tools)
        """Each has `name`, `description` and `input_schema`: what a model must be told."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: None = None, probability: None = None) -> dict[str, Any]:
        number = self.np_random.integers(len(self.tools) + self.is_conversation)
        if number == len(self.tools):
            return {"type": "message", "content": _sample({}, {}, self.np_random)}
        tool = self.tools[number]
        schema = tool["input_schema"]
        return {"tool_name": tool["name"], "arguments": _sample(schema, schema, self.np_random)}

    def contains(self, x: Any) -> bool:
        match x:
            case {"type": "message", "content": str(), **others}:
                return not others
        if not isinstance(x, Mapping) or not set(x) <= {"tool_name", "arguments"}:
            return False
        return any(
            jsonschema.Draft202012Validator(tool["input_schema"]).is_valid(x.get("arguments", {}))
            for tool in self.tools
            if tool["name"] == x.get("tool_name")
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolCalls) and self.tools == other.tools

    def __repr__(self) -> str:
        return f"ToolCalls({', '.join(tool['name'] for tool in self.tools)})"


def _sample(schema: Schema, root: Schema, dice: np.random.Generator) -> Any:
    """A small value with only the required fields. It heeds bounds, but not patterns."""
    schema = resolved(schema, root)
    if "const" in schema:
        return schema["const"]
    if values := schema.get("enum"):
        return values[dice.integers(len(values))]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(choices[dice.integers(len(choices))], root, dice)
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {name: _sample(fields[name], root, dice) for name in schema.get("required", ())}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get(
                "minItems", 0
            )
            return [_sample(item, root, dice) for item in items]
        case "integer" | "number":
            return _sample_number(schema, dice)
        case "boolean":
            return bool(dice.integers(2))
        case "null":
            return None
    length = min(max(_SAMPLED_LENGTH, schema.get("minLength", 0)), schema.get("maxLength", np.inf))
    return "".join(dice.choice(_SAMPLED_LETTERS, length))


def _sample_number(schema: Schema, dice: np.random.Generator) -> float:
    step = 1 if schema["type"] == "integer" else 1e-9
    low = schema.get("minimum", schema.get("exclusiveMinimum", -np.inf) + step)
    high = schema.get("maximum", schema.get("exclusiveMaximum", np.inf) - step)
    if low == -np.inf:
        low = min(0, high)
    high = min(high, low + 10)
    return int(dice.integers(low, high, endpoint=True)) if step == 1 else dice.uniform(low, high)
