"""Makes a JSON Schema stand alone, and makes up values that fit it."""

from typing import Any

# A schema may refer to itself.
_DEEPEST = 4
_TEXTS = ("1", "0", "hello")


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """With no references, and with no titles, which only repeat the names."""

    def expand(part: Any, depth: int) -> Any:
        if isinstance(part, list):
            return [expand(each, depth) for each in part]
        if not isinstance(part, dict):
            return part
        if isinstance(reference := part.get("$ref"), str):
            defined = schema.get("$defs", {}).get(reference.rpartition("/")[2], {})
            beside = {key: each for key, each in part.items() if key != "$ref"}
            return expand(defined | beside, depth + 1) if depth < _DEEPEST else {}
        return {
            key: expand(each, depth)
            for key, each in part.items()
            if key not in ("$defs", "discriminator")
            if key != "title" or not isinstance(each, str)
        }

    return {"properties": {}, **expand(schema, 0)}


def example_of(schema: dict[str, Any], number: int) -> Any:
    """Each number gives another, where there is a choice."""
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return choices[number % len(choices)]
    if kinds := schema.get("anyOf") or schema.get("oneOf"):
        return example_of(kinds[0], number)
    match schema.get("type"):
        case "object":
            parts = schema.get("properties", {})
            return {
                name: example_of(parts.get(name, {}), number) for name in schema.get("required", ())
            }
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get(
                "minItems", 1
            )
            return [example_of(each, number) for each in items]
        case "integer" | "number":
            low = schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
            return min(low + number, schema.get("maximum", low + number))
        case "boolean":
            return bool(number % 2)
    return _TEXTS[number % len(_TEXTS)]
