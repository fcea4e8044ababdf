"""The standard library's values, and how each is taken apart and put together again.

Parts are taken with the base type's own methods, whatever a subclass overrides. A module is
imported only when one of its values arrives.
"""

import collections
import io
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any


class Kind:
    """A value is made from its head. One that can change has a body too, which is filled in."""

    def __init__(
        self,
        head: "Callable[[Any], Iterable[Any]]",
        make: "Callable[..., Any]",
        body: "Callable[[Any], Sequence[Any]] | None" = None,
        fill: "Callable[[Any, list[Any]], object] | None" = None,
        *,
        can_wait: bool = False,
        hashes: bool = False,
    ) -> None:
        self.head, self.make = head, make
        self.body: Any = body
        self.fill: Any = fill
        self.can_wait = can_wait or hashes
        """Whether it may arrive empty and be filled later, so that a graph can be of any depth."""
        self.hashes = hashes
        """Whether it is filled last, since a member's hash may depend on the member's own body."""


class Blanks:
    """Masked items and `pandas.NA` equal anything for `assert_array_equal` and `Series.all`."""

    are_expected = True
    """If not, a mask is taken off as it arrives, and a column with `NA` holds objects."""


def no_head(value: object) -> tuple[()]:
    return ()


def flat(pairs: "Iterable[tuple[Any, Any]]") -> "list[Any]":
    return [part for pair in pairs for part in pair]


def paired(parts: "Sequence[Any]") -> "Iterable[tuple[Any, Any]]":
    return zip(parts[::2], parts[1::2], strict=True)


def zone_parts(zone: "Any", moment: "Any" = None) -> "Any":
    """Another library's time zone becomes the standard one of its name, or else its offset."""
    if zone is None:
        return None
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return (0.0, "UTC") if key == "UTC" and not hasattr(zone, "key") else key
    return zone.utcoffset(moment).total_seconds(), zone.tzname(moment)


def zone_from(parts: "Any") -> "Any":
    import datetime

    if parts is None or isinstance(parts, str):
        return parts and import_module("zoneinfo").ZoneInfo(parts)
    zone = datetime.timezone(offset := datetime.timedelta(seconds=parts[0]))
    return zone if parts[1] in (None, str(zone)) else datetime.timezone(offset, parts[1])


def _record(module: str, name: str, fields: str) -> Kind:
    """For a class that is made from its attributes."""
    return Kind(
        lambda value: [getattr(value, field) for field in fields.split()],
        lambda *parts: getattr(import_module(module), name)(*parts),
    )


def _from_text(module: str, name: str) -> Kind:
    return Kind(
        lambda value: [getattr(import_module(module), name).__str__(value)],
        lambda text: getattr(import_module(module), name)(text),
    )


def _with_zone(name: str, fields: str) -> Kind:
    def head(value: "Any") -> "list[Any]":
        zone = zone_parts(value.tzinfo, value if name == "datetime" else None)
        return [zone, value.fold, *(getattr(value, field) for field in fields.split())]

    def make(zone: object, fold: int, *parts: int) -> object:
        return getattr(import_module("datetime"), name)(*parts, zone_from(zone), fold=fold)

    return Kind(head, make)


def _exactly(convert: "Callable[[Any], object]") -> Kind:
    """For a subclass of a type that the codec writes itself."""
    return Kind(lambda value: [convert(value)], lambda value: value)


def _mapping(make: "Any", base: "Any" = dict, head: "Any" = no_head) -> Kind:
    def fill(value: object, parts: "list[Any]") -> None:
        base.clear(value)
        base.update(value, paired(parts))

    return Kind(head, make, lambda value: flat(base.items(value)), fill, hashes=True)


def _collection(base: "Any", add: "Any", head: "Any" = no_head) -> Kind:
    def body(value: object) -> "list[Any]":
        return list(base.__iter__(value))

    def fill(value: object, parts: "list[Any]") -> None:
        base.clear(value)
        add(value, parts)

    return Kind(head, base, body, fill, can_wait=True, hashes=base is set)


def _fill_bytes(value: "Any", parts: "list[Any]") -> None:
    bytearray.__setitem__(value, slice(None), memoryview(*parts))


def _stream(base: "Any") -> Kind:
    def body(stream: "Any") -> "list[Any]":
        return [] if stream.closed else [base.getvalue(stream), base.tell(stream)]

    def fill(stream: "Any", parts: "list[Any]") -> None:
        if not parts:
            stream.close()
            return
        stream.truncate(stream.seek(0))
        stream.write(parts[0])
        stream.seek(parts[1])

    return Kind(no_head, base, body, fill)


def _fill_array(value: "Any", parts: "list[Any]") -> None:
    del value[:]
    value.frombytes(*parts)


_CLOCK = "hour minute second microsecond"
LIST, SET, DICT = _collection(list, list.extend), _collection(set, set.update), _mapping(dict)
KINDS = {
    "builtins.list": LIST,
    "builtins.set": SET,
    "builtins.dict": DICT,
    "builtins.int": _exactly(int.__int__),
    "builtins.float": _exactly(float.__float__),
    "builtins.str": _exactly(str.__str__),
    "builtins.bytes": _exactly(lambda value: bytes.__getitem__(value, slice(None))),
    "builtins.tuple": _exactly(lambda value: tuple(tuple.__iter__(value))),
    "builtins.complex": Kind(vars(complex)["__getnewargs__"], complex),
    "builtins.frozenset": Kind(frozenset.__iter__, lambda *parts: frozenset(parts)),
    "builtins.bytearray": Kind(
        no_head, lambda: bytearray(), lambda value: [bytes(bytearray.copy(value))], _fill_bytes
    ),
    "builtins.range": _record("builtins", "range", "start stop step"),
    "builtins.slice": _record("builtins", "slice", "start stop step"),
    "builtins.ellipsis": Kind(no_head, lambda: ...),
    "builtins.NotImplementedType": Kind(no_head, lambda: NotImplemented),
    "builtins.dict_keys": Kind(iter, lambda *keys: dict.fromkeys(keys).keys()),
    "builtins.dict_values": Kind(iter, lambda *items: dict(enumerate(items)).values()),
    "builtins.dict_items": Kind(iter, lambda *pairs: dict(pairs).items()),
    "builtins.mappingproxy": Kind(
        lambda value: value.items(), lambda *pairs: type(vars(int))(dict(pairs))
    ),
    "collections.Counter": _mapping(lambda: collections.Counter()),
    "collections.OrderedDict": _mapping(collections.OrderedDict, collections.OrderedDict),
    "collections.defaultdict": _mapping(
        collections.defaultdict, head=lambda value: [value.default_factory]
    ),
    "collections.deque": _collection(
        collections.deque, collections.deque.extend, lambda value: [(), value.maxlen]
    ),
    "collections.ChainMap": Kind(lambda value: value.maps, collections.ChainMap),
    "array.array": Kind(
        lambda value: [value.typecode],
        lambda code: import_module("array").array(code),
        lambda value: [value.tobytes()],
        _fill_array,
    ),
    "_io.StringIO": _stream(io.StringIO),
    "_io.BytesIO": _stream(io.BytesIO),
    "fractions.Fraction": Kind(
        lambda value: [value.numerator, value.denominator],
        lambda top, bottom: import_module("fractions").Fraction(top, bottom),
    ),
    "decimal.Decimal": _from_text("decimal", "Decimal"),
    "uuid.UUID": _from_text("uuid", "UUID"),
    "pathlib.PosixPath": _from_text("pathlib", "PosixPath"),
    "pathlib.PurePosixPath": _from_text("pathlib", "PurePosixPath"),
    "pathlib.PureWindowsPath": _from_text("pathlib", "PureWindowsPath"),
    "re.Pattern": _record("re", "compile", "pattern flags"),
    "datetime.date": _record("datetime", "date", "year month day"),
    "datetime.timedelta": _record("datetime", "timedelta", "days seconds microseconds"),
    "datetime.time": _with_zone("time", _CLOCK),
    "datetime.datetime": _with_zone("datetime", f"year month day {_CLOCK}"),
    "datetime.timezone": Kind(lambda zone: [zone_parts(zone)], zone_from),
    "zoneinfo.ZoneInfo": Kind(lambda zone: [zone.key], zone_from),
}
