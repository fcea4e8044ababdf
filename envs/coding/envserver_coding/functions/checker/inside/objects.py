"""How everything crosses that is not a well-known value: classes, instances and exceptions."""

import _weakref
import builtins
import collections
import sys
import types

from .codec import Codec, well_known
from .handles import Mirror, Origin, Owner, is_handle, mirror, new_handle, number_of, result_of
from .operations import CONTENT, SPECIAL_METHODS, content_type
from .values import Kind, flat, no_head, paired

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# In place of a module's name, for a class that the task gives to both sides.
TASK = ""
_new_tuple_class: "Any" = collections.namedtuple


class _Shape:
    """Asks for a class to be described, so that the other side can mirror it."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


class Objects(Codec, Owner):
    """A side lends objects by number, and holds handles to those that it has been lent."""

    def __init__(self) -> None:
        super().__init__()
        self.facts = {}
        self.lent: dict[int, Any] = {}
        self.dropped: list[int] = []
        """The numbers of handles that have gone since the last message."""
        self._lent_count = 0
        self._lent_numbers: dict[int, int] = {}
        self._described: dict[type, int] = {}
        self._handles: dict[int, Any] = {}
        self._mirrors: dict[int, type] = {}
        self._tuple_classes: dict[tuple[str, tuple[str, ...]], type] = {}
        self._instance_kinds: dict[str, Kind] = {}

    def is_task_class(self, cls: type) -> bool:
        raise NotImplementedError

    def resolve(self, module: str, name: str) -> "Any":
        """What the other side means by a name, or None if it may not name that."""
        raise NotImplementedError

    def name_of(self, value: object) -> tuple[str, str] | None:
        """For what the other side can import by itself."""
        return None

    def stays(self, cls: type) -> bool:
        """Whether its instances are handles, even if it inherits from a well-known value."""
        return False

    def lends(self, cls: type) -> bool:
        """Whether the other side may use the class itself, having seen an instance."""
        return True

    def offers(self, cls: type, name: str) -> bool:
        """Whether the other side may use that attribute of the class's instances."""
        return True

    def take_dropped(self) -> tuple[int, ...]:
        """A handle may have come again since it was dropped."""
        dropped, self.dropped[:] = dict.fromkeys(self.dropped), []
        gone = tuple(number for number in dropped if self._handles[number]() is None)
        for number in gone:
            del self._handles[number]
        return gone

    def take_back(self, numbers: "Iterable[int]") -> None:
        for number in numbers:
            del self._lent_numbers[id(self.lent.pop(number))]

    def kind_of(self, value: object) -> tuple[str, Kind]:
        name = self._kind_name(value)
        return name, self.kind_named(name)

    def kind_named(self, name: str) -> Kind:
        if name.startswith("."):
            return self._instance_kinds.get(name) or self._instance_kind(name)
        if "." in name:
            return super().kind_named(name)
        if name == "namespace":
            return Kind(no_head, lambda: types.SimpleNamespace(), _state, self._set_state)
        head, make = _KINDS[name]
        return Kind(head.__get__(self), make.__get__(self))

    def _kind_name(self, value: object) -> str:
        cls = type(value)
        if cls is _Shape:
            return "shape"
        if cls is Mirror or is_handle(value):
            return "yours"
        if issubclass(cls, BaseException):
            return "exception"
        if issubclass(cls, type):
            return "class"
        if self.is_task_class(cls):
            if hasattr(cls, "__members__"):
                return "member"
            if f".{cls.__name__}" in self._instance_kinds or well_known(cls) is None:
                return f".{cls.__name__}"
        if self.stays(cls):
            return "handle"
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return "named tuple"
        if cls is types.SimpleNamespace:
            return "namespace"
        if found := well_known(cls):
            return found[0]
        return "import" if self.name_of(value) else "handle"

    def _instance_kind(self, name: str) -> Kind:
        cls = self.resolve(TASK, name[1:])
        kind = Kind(no_head, lambda: object.__new__(cls), _state, self._set_state, can_wait=True)
        return self._instance_kinds.setdefault(name, kind)

    def _is_acceptable(self, cls: type, name: str, value: object) -> bool:
        """An attribute must not pose as a method, of its own class or of a well-known value."""
        if not self.is_suspect:
            return True
        member = _member(cls, name)
        if name.startswith("__") or callable(member) or isinstance(member, classmethod):
            return False
        return not callable(value) or self.allows(name)

    def _set_state(self, instance: object, parts: "list[Any]") -> None:
        cls, attributes = type(instance), getattr(instance, "__dict__", {})
        state = {str.__str__(name): value for name, value in paired(parts)}
        for name in [name for name in attributes if name not in state]:
            del attributes[name]
        for name, value in state.items():
            if attributes.get(name, self) is value or not self._is_acceptable(cls, name, value):
                continue
            if type(_member(cls, name)) is types.MemberDescriptorType:
                object.__setattr__(instance, name, value)
            else:
                attributes[name] = value

    def _lend(self, value: object) -> int:
        if id(value) not in self._lent_numbers:
            self._lent_count += 1
            self._lent_numbers[id(value)], self.lent[self._lent_count] = self._lent_count, value
        return self._lent_numbers[id(value)]

    def _handle_head(self, value: object) -> "list[Any]":
        try:
            hashed = None if type(value).__hash__ is object.__hash__ else hash(value)
        except Exception:
            hashed = None
        return [self._lend(value), _Shape(type(value)), hashed]

    def _handle_from(self, number: int, cls: type, hashed: int | None) -> object:
        handle = self._handles[number]() if number in self._handles else None
        if handle is None:
            if type(cls) is not Mirror or type(number) is not int:
                raise TypeError("a handle is malformed")
            handle = new_handle(cls, number, hashed)
            self._handles[number] = _weakref.ref(handle, lambda _: self.dropped.append(number))
        return result_of(handle) if cls.__name__ == "coroutine" else handle

    def _shape_head(self, shape: _Shape) -> "list[Any]":
        cls = shape.cls
        if cls in self._described:
            return [self._described[cls]]
        if self.lends(cls):
            number = self._lend(cls)
        else:
            number = self._lent_count = self._lent_count + 1
        self._described[cls] = number
        if issubclass(cls, BaseException):
            bases = tuple(base for base in cls.__bases__ if issubclass(base, BaseException))
            return [number, cls.__name__, bases, (), ()]
        members = {name: each for base in cls.__mro__[-2::-1] for name, each in vars(base).items()}
        offered = [name for name in members if members[name] is not None and self.offers(cls, name)]
        specials = [name for name in offered if name in SPECIAL_METHODS]
        if content_type(cls) and self.lends(cls):
            specials.append(CONTENT)
        methods = (name for name in offered if type(members[name]) is types.FunctionType)
        public = tuple(name for name in methods if not name.startswith("_"))
        shapes = tuple(_Shape(base) for base in cls.__bases__ if base is not object)
        return [number, cls.__name__, shapes, tuple(specials), public]

    def _mirror_from(self, number: int, *description: "Any") -> type:
        if description:
            name, bases, specials, methods = description
            self._mirrors[number] = mirror(Origin(self, number, specials, methods), name, bases)
        return self._mirrors[number]

    def _class_head(self, cls: type) -> "list[Any]":
        module = TASK if self.is_task_class(cls) else cls.__module__
        is_universal = module == "builtins" and issubclass(cls, Exception | SystemExit)
        return [module, cls.__qualname__ if module else cls.__name__, is_universal or _Shape(cls)]

    def _class_from(self, module: str, name: str, mirrored: object) -> object:
        found = self.resolve(str.__str__(module), str.__str__(name))
        if found is None and type(mirrored) is not Mirror:
            raise TypeError(f"there is no class {name}")
        return mirrored if found is None else found

    def _exception_head(self, error: BaseException) -> "list[Any]":
        cls = type(error)
        try:  # a class of the other side's own may word its message in its own way
            message = "" if cls is _built_in_base(cls) else str(error)
        except Exception:
            message = ""
        arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
        cause = error.__cause__
        if cause is not None and cause.__cause__ is not None:  # a chain may be a cycle
            cause = None
        return [cls, arguments, message, tuple(flat(vars(error).items())), cause]

    def _exception_from(
        self, cls: "Any", arguments: "Any", message: str, state: "Any", cause: "Any"
    ) -> BaseException:
        # Its own constructor is never run.
        base = _built_in_base(cls)
        error: BaseException = base.__new__(cls, *arguments)
        try:  # noqa: SIM105
            base.__init__(error, *arguments)
        except TypeError:  # a few, such as UnicodeDecodeError, accept only arguments of their own
            pass
        self._set_state(error, list(state))
        if type(cls) is Mirror:
            vars(error)["__message__"] = str.__str__(message)
        error.__cause__ = cause
        return error

    def _named_tuple_head(self, value: "Any") -> "list[Any]":
        cls = type(value)
        self._tuple_classes[cls.__name__, cls._fields] = cls
        return [cls.__name__, cls._fields, *tuple.__iter__(value)]

    def _named_tuple_from(self, name: str, fields: tuple[str, ...], *items: object) -> object:
        cls: Any = self._tuple_classes.get((name, fields))
        if cls is None:
            cls = self.resolve(TASK, name)
            if getattr(cls, "_fields", None) != fields:
                cls = _new_tuple_class(name, fields, rename=True)
            self._tuple_classes[name, fields] = cls
        pairs = zip(fields, items, strict=True)
        poses_as_method = any(callable(item) and not self.allows(field) for field, item in pairs)
        return items if poses_as_method else tuple.__new__(cls, items)


_KINDS: "dict[str, tuple[Any, Any]]" = {
    "handle": (Objects._handle_head, Objects._handle_from),
    "shape": (Objects._shape_head, Objects._mirror_from),
    "class": (Objects._class_head, Objects._class_from),
    "exception": (Objects._exception_head, Objects._exception_from),
    "named tuple": (Objects._named_tuple_head, Objects._named_tuple_from),
    "yours": (lambda _, value: [number_of(value)], lambda self, number: self.lent[number]),
    "import": (
        lambda self, value: self.name_of(value),
        lambda self, module, name: self._class_from(module, name, None),
    ),
    "member": (
        lambda _, member: [type(member), member._value_],
        lambda self, cls, value: _constant_from(cls, value),
    ),
}


def _member(cls: type, name: str) -> object:
    """Not `getattr`, which a mirror would pass on to the other side."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _constant_from(cls: "Any", value: object) -> object:
    if not isinstance(cls, sys.modules["enum"].EnumMeta):
        raise TypeError("the class is no enumeration")
    return cls(value)


def _state(instance: object) -> "list[Any]":
    state = flat(getattr(instance, "__dict__", {}).items())
    if hasattr(cls := type(instance), "__slots__"):
        for name in dir(cls):
            if type(getattr(cls, name)) is types.MemberDescriptorType and hasattr(instance, name):
                state += name, getattr(instance, name)
    return state


def _built_in_base(cls: "Any") -> "Any":
    if not issubclass(cls, BaseException):
        raise TypeError("the class is no exception")
    return next(base for base in cls.__mro__ if vars(builtins).get(base.__name__) is base)
