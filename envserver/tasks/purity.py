"""Tells whether a parser may be called later, again, and for only some of the rows."""

import dis
import logging
import re
from collections.abc import Iterator
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, NoneType

from pydantic import TypeAdapter

_CONSTANTS = (str, bytes, int, float, NoneType, PurePath, re.Pattern, TypeAdapter, logging.Logger)


def is_pure(parse: object) -> bool:
    """Whether it is a module's function that, like those it calls there, names only constants.

    A closure may depend on the query, and a parser that fills a list expects to see every row.
    """
    if not isinstance(parse, FunctionType) or "<" in parse.__qualname__:
        return False
    package, seen = parse.__module__.partition(".")[0], set()

    def is_constant(value: object, names: set[str]) -> bool:
        if isinstance(value, MethodType | classmethod | staticmethod):
            return is_constant(value.__func__, names)
        if isinstance(value, tuple | frozenset):
            return all(is_constant(each, names) for each in value)
        if isinstance(value, list | set | dict):  # an empty one is there to be filled
            items = value.values() if isinstance(value, dict) else value
            return bool(value) and is_constant(tuple(items), names)
        if not isinstance(value, FunctionType | type | ModuleType):
            return isinstance(value, (*_CONSTANTS, BuiltinFunctionType))
        home = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if home.partition(".")[0] != package or (value, *sorted(names)) in seen:
            return True
        seen.add((value, *sorted(names)))
        if not isinstance(value, FunctionType):
            return is_constant(tuple(v for name, v in vars(value).items() if name in names), names)
        steps = [step for code in _code_in(value.__code__) for step in dis.get_instructions(code)]
        if value.__closure__ or any(step.opname == "STORE_GLOBAL" for step in steps):
            return False
        used = {step.argval for step in steps if step.opcode in dis.hasname}
        named = (value.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL")
        return is_constant((*named, *(value.__defaults__ or ())), used)

    return is_constant(parse, set())


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _code_in(inner)
