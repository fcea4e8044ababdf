"""Writes values into SQL, so that a whole query is one text that a manifest can keep."""

from collections.abc import Iterable
from datetime import datetime

from envserver_protocol.text import encodable


def literal(value: str | float | datetime) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMPTZ '{value.isoformat()}'"
    if not isinstance(value, str):
        return repr(value) if isinstance(value, int) else f"'{float(value)!r}'::DOUBLE"
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in encodable(value).split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def listed(values: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, values))}]"


def all_of(*conditions: str) -> str:
    return " AND ".join(filter(None, conditions)) or "true"
