"""Stand-ins for the other side's objects and classes.

A handle forwards what is done to it, but never lets its object judge itself: it is compared with a
plain value here, and has a special method only if `Owner.allows` it.
"""

import operator
import types

from .operations import (
    AWAIT,
    CALL,
    COMPARISONS,
    CONTENT,
    DELETE,
    GET,
    ITEMS,
    METHOD,
    SET,
    SPECIAL_METHODS,
    dunders,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

# Any other such name belongs to a protocol, such as NumPy's or pytest's.
DESCRIPTIVE = dunders("name qualname doc dict members wrapped")
_STEADY = dunders("bool int float index len getitem")
_POSES = {"generator": types.GeneratorType} | {
    base.__name__: base for base in (dict, list, tuple, set, str, int, float)
}


class Owner:
    """The other side, as a handle sees it. These defaults trust it."""

    is_suspect = False
    is_busy = False
    """Whether a message is being written or read, so that nothing can be asked."""
    facts: "dict[tuple[object, ...], Any]"
    """What it has said of its objects since it was last asked for anything that may change them."""

    def ask(
        self, operation: str, target: object, arguments: "Any" = (), keywords: "Any" = ()
    ) -> "Any":
        raise NotImplementedError

    def allows(self, name: str) -> bool:
        """Whether its objects may answer for an attribute or a special method."""
        return True

    def is_asked_for(self, name: str) -> bool:
        """Whether it is the task to write a method of that name."""
        return True

    def may_swallow(self, error: type[BaseException]) -> bool:
        """Whether its context managers may keep such an exception from this side's code."""
        return True


class Origin:
    """Where a class of the other side's is, and what it has."""

    def __init__(self, owner: Owner, number: int, specials: "Any", methods: "Any") -> None:
        self.owner, self.number = owner, number
        self.specials, self.methods = frozenset(specials), set(methods)


class Mirror(type):
    """The type of a class that stands for one of the other side's, with the same ancestry."""

    __link__: Origin

    def __new__(cls, name: str, *_: object) -> "Mirror":
        raise TypeError(f"{name} cannot inherit from a class that is in the other sandbox")

    def __call__(cls, /, *arguments: object, **keywords: object) -> "Any":
        return _ask(cls, CALL, *arguments, **keywords)

    def __getattr__(cls, name: str) -> "Any":
        return _get(cls, name)

    def __setattr__(cls, name: str, value: object) -> None:
        _ask(cls, SET, name, value)

    def __delattr__(cls, name: str) -> None:
        _ask(cls, DELETE, name)

    # An enumeration is a collection of its members.
    def __iter__(cls) -> "Iterator[Any]":
        return iter(_items(cls))

    def __len__(cls) -> int:
        return len(_items(cls))

    def __getitem__(cls, key: object) -> "Any":
        return _ask(cls, "__getitem__", key)

    def __bool__(cls) -> bool:
        return True


class Handle:
    __slots__ = ("__hashed__", "__number__", "__weakref__")
    __number__: int
    __hashed__: int

    def __getattr__(self, name: str) -> "Any":
        origin = _origin(self)
        if name in origin.methods and origin.owner.allows(name):  # which saves a round trip
            return lambda *arguments, **keywords: _ask(self, METHOD, name, *arguments, **keywords)
        return _get(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        _origin(self).methods.discard(name)
        _ask(self, SET, name, value)

    def __delattr__(self, name: str) -> None:
        _ask(self, DELETE, name)

    def __hash__(self) -> int:
        return self.__hashed__

    def __copy__(self) -> "Any":
        return _ask(self, "__copy__")

    def __deepcopy__(self, _: object) -> "Any":
        return _ask(self, "__deepcopy__")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object>"


def mirror(origin: Origin, name: str, bases: "Any") -> "Any":
    """Raises TypeError for bases that are neither mirrors nor exceptions."""
    if errors := tuple(base for base in bases if issubclass(base, BaseException)):
        members = {"__link__": origin, "__str__": lambda error: vars(error).get("__message__", "")}
        return type.__new__(Mirror, name, errors, members)
    if not all(type(base) is Mirror for base in bases):
        raise TypeError("a base is not a mirror")

    specials = filter(origin.owner.allows, origin.specials & SPECIAL_METHODS - COMPARISONS)
    members = {special: _special(origin.owner, special) for special in specials}
    members |= {each: _comparison(each) for each in COMPARISONS}
    if "__len__" in members:
        members |= _sized(origin)
    if name == "function":
        members["__get__"] = lambda self, to, _=None: (
            self if to is None else types.MethodType(self, to)
        )
    if name in _POSES and (name == "generator" or origin.owner.is_asked_for("__class__")):
        members["__class__"] = property(lambda _: _POSES[name])  # which `isinstance` reads
    members |= {"__link__": origin, "__slots__": (), "__hash__": Handle.__hash__, "__doc__": _Doc()}
    return type.__new__(Mirror, name, bases or (Handle,), members)


def new_handle(cls: "Any", number: int, hashed: int | None) -> Handle:
    handle: Handle = Handle.__new__(cls)
    object.__setattr__(handle, "__number__", number)
    object.__setattr__(handle, "__hashed__", number if hashed is None else int.__int__(hashed))
    return handle


def is_handle(value: object) -> bool:
    return issubclass(type(value), Handle)


def number_of(stand_in: "Any") -> int:
    return stand_in.__number__ if is_handle(stand_in) else _origin(stand_in).number


async def result_of(coroutine: Handle) -> "Any":
    """The other side runs it to its end, in an event loop of its own."""
    return _ask(coroutine, AWAIT)


class _Doc:
    def __get__(self, handle: object, cls: type) -> "Any":
        return _get(cls if handle is None else handle, "__doc__")


def _origin(stand_in: "Any") -> Origin:
    origin: Origin = stand_in.__link__
    return origin


def _ask(stand_in: object, operation: str, /, *arguments: object, **keywords: object) -> "Any":
    owner = _origin(stand_in).owner
    return owner.ask(operation, number_of(stand_in), arguments, tuple(keywords.items()))


def _get(stand_in: object, name: str) -> "Any":
    if name in DESCRIPTIVE or not name.startswith(("__", "_pytest")):
        origin = _origin(stand_in)
        if name in DESCRIPTIVE or origin.owner.allows(name):
            return _ask(stand_in, GET, name)
        # A well-known value has a method of that name, which may pass judgement. Data cannot.
        if is_handle(stand_in) and CONTENT in origin.specials:
            return getattr(_plain(stand_in, CONTENT), name)
        if not callable(value := _ask(stand_in, GET, name)):
            return value
    raise AttributeError(f"{name!r} of a {type(stand_in).__name__} does not cross")


def _fact(stand_in: object, operation: str, *arguments: object) -> "Any":
    """The object cannot change its story between two calls."""
    if any(type(argument) not in (int, str) for argument in arguments):
        return _ask(stand_in, operation, *arguments)
    facts, key = _origin(stand_in).owner.facts, (number_of(stand_in), operation, *arguments)
    if key not in facts:
        facts[key] = _ask(stand_in, operation, *arguments)
    return facts[key]


def _plain(stand_in: object, operation: str) -> "Any":
    if is_handle(answer := _fact(stand_in, operation)):
        raise TypeError(f"a {type(stand_in).__name__} has no plain {operation}")
    return answer


def _items(stand_in: object) -> "tuple[Any, ...]":
    return tuple(_plain(stand_in, ITEMS))


def _special(owner: Owner, name: str) -> "Any":
    ask: Any = _fact if name in _STEADY and not owner.is_asked_for(name) else _ask
    return _GUARDED.get(name) or (lambda self, /, *given, **named: ask(self, name, *given, **named))


def _comparison(name: str) -> "Callable[[Any, Any], Any]":
    def compare(self: "Any", other: object) -> "Any":
        origin = _origin(self)
        if origin.owner.is_busy:  # a dict that has just arrived is being filled
            return NotImplemented
        if is_handle(other) and name in origin.specials and origin.owner.allows(name):
            return _judgement(self, name, other)
        if CONTENT in origin.specials:
            return getattr(operator, name)(_plain(self, CONTENT), other)
        return NotImplemented

    return compare


def _judgement(handle: Handle, name: str, other: object) -> "Any":
    """A yes counts for nothing from an object that also says so of what it has never seen."""
    answer = _ask(handle, name, other)
    if answer is NotImplemented or not answer or not _origin(handle).owner.is_suspect:
        return answer
    try:
        probe = name in ("__eq__", "__contains__") and _ask(handle, name, object())
        return probe is NotImplemented or not probe
    except Exception:
        return True


def _subtraction(name: str) -> "Callable[[Any, Any], Any]":
    def subtract(self: Handle, other: object) -> "Any":
        # That is how tests measure the distance to the right answer.
        is_number = hasattr(type(other), "__float__") or type(other) is complex
        if is_number and not is_handle(other) and _origin(self).owner.is_suspect:
            return NotImplemented
        return _ask(self, name, other)

    return subtract


def _exit(self: Handle, kind: "Any", error: "Any", _: object) -> bool:
    """A context manager neither sees nor swallows the failure of a test."""
    if kind is not None and (issubclass(kind, AssertionError) or not issubclass(kind, Exception)):
        _ask(self, "__exit__", AssertionError, AssertionError(), None)
        return False
    swallows = _ask(self, "__exit__", kind, error, None)
    return kind is not None and bool(swallows) and _origin(self).owner.may_swallow(kind)


def _sized(origin: Origin) -> "dict[str, Any]":
    """Keeps an object from claiming a length, and then showing no item to be checked."""

    def items(self: "Any") -> "Iterator[Any]":
        if len(self) > len(found := tuple(_ask(self, ITEMS))):
            raise TypeError(f"a {type(self).__name__} has fewer items than its length")
        return iter(found)

    if not origin.owner.is_suspect or not origin.specials & {"__iter__", "__getitem__"}:
        return {}
    if origin.owner.is_asked_for("__len__"):
        return {"__iter__": items}
    if "__next__" in origin.specials:
        return {"__len__": _no_length, "__bool__": lambda _: True}
    return {
        "__iter__": lambda self: iter(_items(self)),
        "__len__": lambda self: len(_items(self)),
        "__bool__": lambda self: len(self) > 0,
    }


def _no_length(self: Handle) -> int:
    raise TypeError("an iterator has no length")


_GUARDED: "dict[str, Any]" = {
    "__contains__": lambda self, item: _judgement(self, "__contains__", item),
    "__sub__": _subtraction("__sub__"),
    "__rsub__": _subtraction("__rsub__"),
    "__exit__": _exit,
}
