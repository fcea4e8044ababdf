"""What one side can ask the other to do with an object that stays there."""

import collections
from collections import abc
from importlib import import_module

from .codec import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CALL, METHOD, GET, SET, DELETE = "__call__", "method", "get", "set", "delete"
ITEMS, CONTENT, AWAIT, LOAD = "items", "content", "await", "load"
# These are calls whose arguments are copies. The second gives only a digest of the result.
CALL_APART, DIGEST = "call apart", "digest"


def dunders(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
COMPARISONS = dunders("eq lt le gt ge")
# These tell no more than a plain value would. The others can pass judgement on a result.
HARMLESS = dunders(
    "call iter next len bool getitem setitem delitem enter exit str repr format int float index"
)
SPECIAL_METHODS = (
    HARMLESS
    | COMPARISONS
    | dunders("contains reversed neg pos abs invert round divmod complex bytes")
    | dunders(" ".join(f"{name} r{name} i{name}" for name in _BINARY.split()))
)


def perform(operation: str, target: "Any", arguments: "Any", keywords: "Any") -> "Any":
    if operation in (CALL, CALL_APART):
        return target(*arguments, **keywords)
    if operation in SPECIAL_METHODS:
        if isinstance(target, type):  # whose own `__iter__` is meant for its instances
            return getattr(type(target), operation)(target, *arguments)
        return getattr(target, operation)(*arguments)
    return _OTHERS[operation](target, *arguments, **keywords)


def content_type(cls: "Any") -> "Any":
    """The plain type that its instances are compared as, if there is one."""
    if cls.__eq__ is not object.__eq__:
        for base, plain in _CONTENT_TYPES.items():
            if issubclass(cls, base):
                return plain
    return None


_CONTENT_TYPES: "dict[type, Callable[[Any], object]]" = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes,
    tuple: tuple,
    collections.deque: collections.deque,
    abc.Mapping: dict,
    abc.Set: set,
    abc.Sequence: list,
}
_OTHERS: "dict[str, Callable[..., object]]" = {
    METHOD: lambda target, name, /, *given, **named: getattr(target, name)(*given, **named),
    GET: getattr,
    SET: setattr,
    DELETE: delattr,
    ITEMS: tuple,
    CONTENT: lambda target: content_type(type(target))(target),
    AWAIT: lambda target: import_module("asyncio").run(target),
    DIGEST: lambda target, /, *given: digest(target(*given)),
    "__copy__": lambda target: import_module("copy").copy(target),
    "__deepcopy__": lambda target: import_module("copy").deepcopy(target),
}
