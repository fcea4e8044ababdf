"""Gymnasium's spaces as JSON Schema, and their values as JSON."""

import base64
import contextlib
import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

SMALLEST_IMAGE = 32


def schema_of(space: Any) -> dict[str, Any]:
    match space:
        case spaces.Discrete():
            return _numbers("integer", space.start, space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return _numbers("integer", space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _numbers("integer", np.zeros(space.shape, int), np.ones(space.shape, int))
        case spaces.Box():
            kind = "number" if np.issubdtype(space.dtype, np.floating) else "integer"
            return _numbers(kind, space.low, space.high)
        case spaces.Text():
            lengths = {"minLength": space.min_length, "maxLength": space.max_length}
            allowed = f"Text of these characters: {space.characters[:200]!r}"
            return {"type": "string", **lengths, "description": allowed}
        case spaces.Dict():
            parts = {str(name): schema_of(each) for name, each in space.items()}
            return {"type": "object", "properties": parts, "required": list(parts)}
        case spaces.Tuple():
            items, size = list(map(schema_of, space)), len(space)
            return {"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}
        case spaces.Sequence() if not space.stack:
            return {"type": "array", "items": schema_of(space.feature_space)}
    raise TypeError(f"actions of the space {space} cannot be written in JSON")


def _numbers(kind: str, low: Any, high: Any) -> dict[str, Any]:
    bounds = {"minimum": np.min(low), "maximum": np.max(high)}
    schema = {"type": kind, **{name: plain(n) for name, n in bounds.items() if np.isfinite(n)}}
    for size in reversed(np.shape(low)):
        schema = {"type": "array", "items": schema, "minItems": size, "maxItems": size}
    if len(np.unique(low)) > 1 or len(np.unique(high)) > 1:
        return schema | {"description": f"From {plain(low)} to {plain(high)}."}
    return schema | {"description": f"From {plain(np.min(low))} to {plain(np.max(high))}."}


def member_of(space: Any, value: Any) -> Any:
    """Raises ValueError if the JSON value stands for none."""
    if isinstance(value, str) and not isinstance(space, spaces.Text):
        with contextlib.suppress(ValueError, RecursionError):  # models often quote a number
            value = json.loads(value)
    match space, value:
        case spaces.Dict(), dict() if value.keys() == set(map(str, space)):
            return {name: member_of(each, value[str(name)]) for name, each in space.items()}
        case spaces.Tuple(), list() if len(value) == len(space):
            return tuple(map(member_of, space, value))
        case spaces.Sequence(), list():
            return tuple(member_of(space.feature_space, each) for each in value)
        case spaces.Text(), str() if value in space:
            return value
        case spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary() | spaces.Box(), _:
            with contextlib.suppress(ValueError):
                if (array := _array_for(space, value)) in space:
                    return int(array) if isinstance(space, spaces.Discrete) else array
    raise ValueError(f"{json.dumps(value)[:200]} does not fit {json.dumps(schema_of(space))}.")


def _array_for(space: Any, value: Any) -> Any:
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        raise ValueError
    with np.errstate(all="ignore"):
        array = given.astype(space.dtype)
    if not np.all(np.isfinite(array) if array.dtype.kind == "f" else array == given):
        raise ValueError
    return array.reshape(space.shape) if array.size == 1 else array


def plain(value: Any, images: list[dict[str, str]] | None = None) -> Any:
    """As JSON. With `images`, a picture goes there instead."""
    match value:
        case np.ndarray() if images is not None and _is_picture(value):
            images.append(
                {"media_type": "image/png", "data": base64.b64encode(_png(value)).decode()}
            )
            return f"[image {len(images)}]"
        case np.ndarray() if value.dtype.kind == "f":
            return [plain(each) for each in value] if value.ndim else plain(value[()])
        case np.floating():
            return float(str(value))  # the shortest digits that give it back
        case np.ndarray() | np.generic():
            return value.tolist()
        case Mapping():
            return {str(name): plain(each, images) for name, each in value.items()}
        case list() | tuple():
            return [plain(each, images) for each in value]
    return value


def _is_picture(array: Any) -> bool:
    has_colours = array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3
    return bool(has_colours and min(array.shape[:2]) >= SMALLEST_IMAGE)


def _png(pixels: Any) -> bytes:
    height, width, _ = pixels.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
