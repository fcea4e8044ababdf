"""Values as bytes. Decoding builds values from fixed tables, and runs nothing that bytes name.

A value is a tag, a four-byte count, and then that many bytes or that many values. One that can
change, such as a list, is shared: both sides give it a number as it first crosses, and a later
message refers to it, or refills it, by that number. So identity, cycles and changes all cross.
"""

import sys
from importlib import import_module
from operator import is_
from struct import Struct

from .values import DICT, KINDS, LIST, SET, Kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 200
COUNT_BYTES = 4
# From this depth on, a body waits for the end of the message.
INLINE_DEPTH = 40
# Each message looks for changes in all shared values. This is the work of that, counted in items.
WORK_PER_VALUE, NEGLIGIBLE_WORK, MOST_WORK = 10, 2_000, 2_000_000
FOLDER_MARK = "\0\ud800folder"

_HEAD, _FLOAT = Struct(">cI"), Struct(">d")
_TUPLE, _NAMED, _SHARED, _REFILL, _FORGET = b"T", b"K", b"R", b"C", b"X"
_BY_TAG = {b"L": LIST, b"D": DICT, b"S": SET}
_BY_TYPE: dict[type, tuple[bytes, Kind]] = {
    list: (b"L", LIST),
    dict: (b"D", DICT),
    set: (b"S", SET),
}
_LIBRARIES = {"numpy": ".arrays", "pandas": ".frames"}

_WRITERS: "dict[type, tuple[bytes, Callable[[Any], bytes]]]" = {
    type(None): (b"N", lambda value: b""),
    bool: (b"?", lambda value: b"1" if value else b""),
    int: (b"i", lambda value: value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True)),
    float: (b"f", _FLOAT.pack),
    str: (b"s", lambda value: value.encode("utf-8", "surrogatepass")),
    bytes: (b"b", bytes),
}
_READERS: "dict[bytes, Callable[[bytes], Any]]" = {
    b"N": lambda data: None,
    b"?": bool,
    b"i": lambda data: int.from_bytes(data, "big", signed=True),
    b"f": lambda data: _FLOAT.unpack(data)[0],
    b"s": lambda data: data.decode("utf-8", "surrogatepass"),
    b"b": bytes,
}


class CodecError(Exception):
    """A value is too large or too deep, or bytes hold no value."""


class Codec:
    """One side's end of a conversation in turns. It is of no use after an error."""

    def __init__(self) -> None:
        self._writers, self._readers = _WRITERS, _READERS
        self._shared: dict[int, list[Any]] = {}
        """By number: the value, its kind, and its body as the other side knows it."""
        self._numbers: dict[int, int] = {}
        self._count = self._work = 0
        self._waiting: list[int] = []
        self._unfilled: list[tuple[list[Any], list[Any]]] = []
        self._data, self._position = b"", 0
        self.has_taken_changes = False

    def encode(self, value: object) -> bytes:
        """The value, and the changes to shared values since the last message. Raises CodecError."""
        output = bytearray()
        self._waiting = self._changed() if self._shared else []
        older = list(self._shared)
        self._write((value,), output, 0)
        for number in self._waiting:  # which grows
            entry = self._shared[number]
            entry[2] = entry[1].body(entry[0])
            output += _HEAD.pack(_REFILL, len(entry[2]))
            self._write((number, *entry[2]), output, 1)
        for number in older:
            if _references(self._shared[number]) == _UNUSED:
                output += _HEAD.pack(_FORGET, number)
                self._forget(number)
        return bytes(output)

    def decode(self, data: bytes) -> "Any":
        """Raises CodecError."""
        if len(data) > MAX_BYTES:
            raise CodecError("the value is too large")
        self._data, self._position = data, 0
        try:
            (value,) = self._read(1, 0)
            while self._position < len(data):
                self._read_change()
            for entry, parts in self._unfilled:
                _fill(entry, parts)
        except MemoryError:
            raise
        except Exception as error:
            raise CodecError(f"the value is malformed: {error!r}") from None
        self._data, self._unfilled = b"", []
        return value

    @property
    def shares_too_much(self) -> bool:
        return self._work > MOST_WORK

    def stop_sharing(self) -> None:
        """What has crossed so far becomes a copy. Both sides must do so after the same message."""
        self._shared.clear()
        self._numbers.clear()
        self._work = 0

    def translate_paths(self, folder: str) -> None:
        """Text that names `folder` arrives naming the other side's, which may lie elsewhere."""
        (tag, write), read = _WRITERS[str], _READERS[b"s"]
        self._writers = _WRITERS | {
            str: (tag, lambda text: write(text.replace(folder, FOLDER_MARK)))
        }
        self._readers = _READERS | {tag: lambda data: read(data).replace(FOLDER_MARK, folder)}

    def kind_of(self, value: object) -> tuple[str, Kind]:
        if (found := well_known(type(value))) is None:
            raise CodecError(f"a {type(value).__name__} is not a well-known value")
        return found

    def kind_named(self, name: str) -> Kind:
        return _kinds_of(name.partition(".")[0])[name]

    def _changed(self) -> list[int]:
        changed, work = [], 0
        for number, (value, kind, known) in self._shared.items():
            work += WORK_PER_VALUE + len(known)
            if not _are_same(kind.body(value), known):
                changed.append(number)
        self._work = self._work + work if work > NEGLIGIBLE_WORK else 0
        return changed

    def _share(self, value: object, kind: Kind) -> "list[Any]":
        self._count += 1
        self._numbers[id(value)] = self._count
        entry = self._shared[self._count] = [value, kind, ()]
        return entry

    def _forget(self, number: int) -> None:
        del self._numbers[id(self._shared.pop(number)[0])]

    def _write(self, values: "Iterable[Any]", output: bytearray, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise CodecError("the value is nested too deeply")
        writers = self._writers
        for value in values:
            if writer := writers.get(type(value)):
                data = writer[1](value)
                if len(output) + len(data) + _HEAD.size > MAX_BYTES:
                    raise CodecError("the value is too large")
                output += _HEAD.pack(writer[0], len(data)) + data
                continue
            if len(output) + _HEAD.size > MAX_BYTES:
                raise CodecError("the value is too large")
            if type(value) is tuple:
                output += _HEAD.pack(_TUPLE, len(value))
                if value:
                    self._write(value, output, depth + 1)
            elif number := self._numbers.get(id(value)):
                output += _HEAD.pack(_SHARED, number)
            else:
                self._write_new(value, output, depth)

    def _write_new(self, value: object, output: bytearray, depth: int) -> None:
        if common := _BY_TYPE.get(type(value)):
            (tag, kind), head = common, None
        else:
            name, kind = self.kind_of(value)
            tag, head = _NAMED, (name, *kind.head(value))
        waits = kind.can_wait and depth >= INLINE_DEPTH
        body = () if waits or not kind.body else kind.body(value)
        output += _HEAD.pack(tag, len(body))
        if head:
            self._write((head,), output, depth)
        if kind.body:
            self._share(value, kind)[2] = body
            if waits:
                self._waiting.append(self._count)
            self._write(body, output, depth + 1)

    def _read(self, count: int, depth: int) -> "list[Any]":
        if depth > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        data, readers, values = self._data, self._readers, []
        for _ in range(count):
            tag, size = _HEAD.unpack_from(data, self._position)
            start = self._position = self._position + _HEAD.size
            if reader := readers.get(tag):
                end = self._position = start + size
                if end > len(data):
                    raise ValueError("it is cut short")
                values.append(reader(data[start:end]))
            elif tag == _TUPLE:
                values.append(tuple(self._read(size, depth + 1)) if size else ())
            elif tag == _SHARED:
                values.append(self._shared[size][0])
            else:
                values.append(self._read_new(tag, size, depth))
        return values

    def _read_new(self, tag: bytes, size: int, depth: int) -> object:
        if tag != _NAMED:
            kind = _BY_TAG[tag]
            value = kind.make()
        elif self._data.startswith(_TUPLE, self._position):
            ((name, *head),) = self._read(1, depth)
            kind = self.kind_named(str.__str__(name))
            value = kind.make(*head)
        else:
            raise ValueError("it has no head")
        if kind.body:
            self._read_body(self._share(value, kind), size, depth + 1)
        return value

    def _read_body(self, entry: "list[Any]", size: int, depth: int) -> None:
        parts = self._read(size, depth)
        if entry[1].hashes:
            self._unfilled.append((entry, parts))
        else:
            _fill(entry, parts)

    def _read_change(self) -> None:
        tag, size = _HEAD.unpack_from(self._data, self._position)
        self._position += _HEAD.size
        if tag == _REFILL:
            self.has_taken_changes = True
            self._read_body(self._shared[self._read(1, 1)[0]], size, 1)
        elif tag == _FORGET:
            self._forget(size)
        else:
            raise ValueError("bytes follow it")


def encode(value: object) -> bytes:
    """For well-known values outside a conversation. Raises CodecError."""
    return Codec().encode(value)


def decode(data: bytes) -> "Any":
    """Raises CodecError."""
    return Codec().decode(data)


def well_known(cls: type) -> tuple[str, Kind] | None:
    """The nearest of its bases that crosses by value."""
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        if kind := _kinds_of(package).get(name := f"{package}.{base.__name__}"):
            return name, kind
    return None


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


def _kinds_of(package: str) -> dict[str, Kind]:
    return import_module(_LIBRARIES[package], __package__).KINDS if package in _LIBRARIES else KINDS


def _fill(entry: "list[Any]", parts: "list[Any]") -> None:
    value, kind, _ = entry
    kind.fill(value, parts)
    entry[2] = parts if kind is LIST else kind.body(value)


def _are_same(these: "Sequence[Any]", those: "Sequence[Any]") -> bool:
    """Unlike `==`, it tells 1 from True, and runs no code of the values' own."""
    return len(these) == len(those) and (
        all(map(is_, these, those)) or all(map(_is_same, these, those))
    )


def _is_same(this: "Any", that: "Any") -> bool:
    if this is that or type(this) is not type(that):
        return this is that
    if type(this) is tuple:
        return _are_same(this, that)
    writer = _WRITERS.get(type(this))
    return writer is not None and writer[1](this) == writer[1](that)


def _references(entry: "list[Any]") -> int:
    return sys.getrefcount(entry[0])


_UNUSED = _references([[]])
