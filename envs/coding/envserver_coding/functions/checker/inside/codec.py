"""Plain values as bytes. Decoding builds built-in values and calls nothing that the bytes name.

A value is a tag, a four-byte count, and then that many bytes or that many values.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 200
COUNT_BYTES = 4


class CodecError(Exception):
    """A value is too large or too deep, or bytes hold no value."""


class Opaque:
    """Stands for an object that is not plain. It has a truth value, and equals nothing."""

    def __init__(self, truth: bool) -> None:
        self._truth = truth

    def __bool__(self) -> bool:
        return self._truth

    def __eq__(self, other: object) -> bool:
        return False

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "<an object that is not plain data>"


def encode(value: object) -> bytes:
    """Raises CodecError, or whatever the `__bool__` of an object that is not plain raises."""
    output = bytearray()
    _write(value, output, MAX_DEPTH)
    return bytes(output)


def decode(data: bytes) -> "Any":
    """Raises CodecError."""
    if len(data) > MAX_BYTES:
        raise CodecError("the value is too large")
    try:
        value, end = _read(data, 0, MAX_DEPTH)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise CodecError(f"the value is malformed: {error}") from None
    if end != len(data):
        raise CodecError("bytes follow the value")
    return value


def digest(value: "Any") -> int:
    """A hash that equal plain values share. It is far quicker to make than their encoding."""
    if isinstance(value, dict):
        return hash(("dict", frozenset(zip(value, map(digest, value.values()), strict=True))))
    if not isinstance(value, list | tuple):
        return hash(frozenset(value) if isinstance(value, set) else value)
    try:
        parts = hash(tuple(value))
    except TypeError:
        parts = hash(("nested", *map(digest, value)))
    return hash((isinstance(value, list), parts))


def _int_bytes(value: int) -> bytes:
    return int.to_bytes(value, int.bit_length(value) // 8 + 1, "big", signed=True)


def _complex_bytes(value: "Any") -> bytes:
    real, imaginary = complex.__getnewargs__(value)  # type: ignore[attr-defined]
    return f"{real.hex()} {imaginary.hex()}".encode()


def _complex_from(data: bytes) -> complex:
    real, imaginary = data.decode().split(" ")
    return complex(float.fromhex(real), float.fromhex(imaginary))


def _keys_and_values(value: "Any") -> "Iterable[object]":
    # An OrderedDict keeps its order apart from the dict beneath it.
    ordered = getattr(sys.modules.get("_collections"), "OrderedDict", dict)
    base = ordered if issubclass(type(value), ordered) else dict
    return [part for item in base.items(value) for part in item]


def _dict_from(parts: list[object]) -> dict[object, object]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


# Contents are taken with the base type's own methods, whatever a subclass overrides.
_WRITERS: "dict[type, tuple[bytes, Callable[[Any], Any]]]" = {
    type(None): (b"N", lambda value: b""),
    bool: (b"?", lambda value: b"1" if value else b""),
    int: (b"i", _int_bytes),
    float: (b"f", lambda value: float.hex(value).encode()),
    complex: (b"c", _complex_bytes),
    str: (b"s", lambda value: str.encode(value, "utf-8", "surrogatepass")),
    bytes: (b"b", lambda value: bytes.__getitem__(value, slice(None))),
    bytearray: (b"a", bytearray.copy),
    list: (b"L", list.copy),
    tuple: (b"T", lambda value: list(tuple.__iter__(value))),
    set: (b"S", lambda value: list(set.__iter__(value))),
    frozenset: (b"F", lambda value: list(frozenset.__iter__(value))),
    dict: (b"D", _keys_and_values),
    object: (b"o", lambda value: b"1" if value else b""),
}
_SCALARS: "dict[bytes, Callable[[bytes], object]]" = {
    b"N": lambda data: None,
    b"?": bool,
    b"i": lambda data: int.from_bytes(data, "big", signed=True),
    b"f": lambda data: float.fromhex(data.decode()),
    b"c": _complex_from,
    b"s": lambda data: data.decode("utf-8", "surrogatepass"),
    b"b": bytes,
    b"a": bytearray,
    b"o": lambda data: Opaque(bool(data)),
}
_CONTAINERS: "dict[bytes, Callable[[list[object]], object]]" = {
    b"L": list,
    b"T": tuple,
    b"S": set,
    b"F": frozenset,
    b"D": _dict_from,
}


def _write(value: object, output: bytearray, depth_left: int) -> None:
    kind = type(value)
    if kind not in _WRITERS:
        if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.generic):
            value = numpy.generic.item(value)
            kind = type(value)
        kind = next(base for base in _WRITERS if issubclass(kind, base))
    tag, contents_of = _WRITERS[kind]
    contents = contents_of(value)
    if len(output) + 1 + COUNT_BYTES + len(contents) > MAX_BYTES:
        raise CodecError("the value is too large")
    output += tag + len(contents).to_bytes(COUNT_BYTES, "big")
    if tag in _SCALARS:
        output += contents
        return
    if not depth_left:
        raise CodecError("the value is nested too deeply, or contains itself")
    for part in contents:
        _write(part, output, depth_left - 1)


def _read(data: bytes, start: int, depth_left: int) -> tuple[object, int]:
    """The value at `start`, and where it ends."""
    tag = data[start : start + 1]
    position = start + 1 + COUNT_BYTES
    count = int.from_bytes(data[start + 1 : position], "big")
    if position + count > len(data):
        raise CodecError("the value is cut short")
    if tag in _SCALARS:
        return _SCALARS[tag](data[position : position + count]), position + count
    if tag not in _CONTAINERS:
        raise CodecError("the value has an unknown tag")
    if not depth_left:
        raise CodecError("the value is nested too deeply")
    parts = []
    for _ in range(count):
        part, position = _read(data, position, depth_left - 1)
        parts.append(part)
    return _CONTAINERS[tag](parts), position
