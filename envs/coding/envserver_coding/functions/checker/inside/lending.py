"""What the submission may do with an object of the tests'.

It may call, iterate and index anything that it is given. Attributes are another matter, since
`__globals__`, `gi_frame` or a mock's `configure_mock` lead to all of the tests.
"""

import sys
import types

from .handles import DESCRIPTIVE
from .operations import CALL, DELETE, GET, ITEMS, METHOD, SET, SPECIAL_METHODS, dunders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TESTS_MODULE = "__main__"
_OPEN_TO_ALL = dunders("call iter next len bool getitem contains enter exit")
_LABELS = DESCRIPTIVE & dunders("name qualname doc")
# The public attributes of their classes lead nowhere else.
_HARMLESS_MODULES = {
    "_io",
    "io",
    "tempfile",
    "queue",
    "_queue",
    "_thread",
    "random",
    "_random",
    "re",
}


def is_own(cls: type) -> bool:
    return cls.__module__ == TESTS_MODULE


def offers(cls: type, name: str) -> bool:
    """Whether the submission may use that attribute of the class's instances."""
    if name in _OPEN_TO_ALL:
        return True
    if name.startswith("_") and name not in SPECIAL_METHODS:
        return False
    definer = next((base for base in cls.__mro__ if name in vars(base)), None)
    if definer is None and cls.__module__ == "unittest.mock":  # which makes its attributes up
        return True
    return is_own(definer or cls) or (definer or cls).__module__ in _HARMLESS_MODULES


def permits(operation: str, target: object, arguments: "Any") -> bool:
    cls = type(target)
    if operation in (GET, METHOD, SET, DELETE):
        name = str.__str__(arguments[0])
        if operation == GET and name in _LABELS:
            return callable(target)
        if name.startswith("_"):
            return False
        if isinstance(target, type):
            return operation in (GET, METHOD) and name in vars(target)
        if operation in (SET, DELETE):
            return is_own(cls) and offers(cls, name) and not callable(getattr(cls, name, None))
        return offers(cls, name)
    if operation in (CALL, ITEMS):
        return True
    return offers(cls, operation) if operation in SPECIAL_METHODS else is_own(cls)


def importable_name(value: "Any") -> tuple[str, str] | None:
    """A library's function, such as `getattr`, is better run in the submission's own sandbox."""
    if isinstance(value, types.ModuleType):
        return None if value.__name__ == TESTS_MODULE else (value.__name__, "")
    if not callable(value) or type(value).__module__.partition(".")[0] not in ("builtins", "numpy"):
        return None
    module = getattr(getattr(value, "__objclass__", value), "__module__", None)
    name = getattr(value, "__qualname__", "")
    found = None if module == TESTS_MODULE else sys.modules.get(module or "")
    for part in name.split("."):
        found = getattr(found, part, None)
    return (module or "", name) if found is value else None
