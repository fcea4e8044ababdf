"""Parses and compiles a task's tests on the host, and runs none of them."""

import ast
import functools
import warnings

from envserver_coding.functions.checker.inside import interpreter
from envserver_coding.functions.task import FunctionTask

# Longer tests would hold up the event loop.
MOST_CHARACTERS = 10_000
# The image's Python may be newer, so it has the last word on these.
NOT_COMPILED = (SyntaxError, ValueError, RecursionError, MemoryError)


def bytecode_of(file: str, source: str) -> bytes:
    """The compiler is slow in a new fork, which copies each page that it touches. May be empty."""
    return _compiled(file, source) if len(source) <= MOST_CHARACTERS else b""


def has_variables(task: FunctionTask) -> bool:
    """Tests that only make calls with literals cannot look at an argument again."""
    if not bytecode_of("tests.py", task.tests):
        return True
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(task.tests)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = (node for node in nodes if isinstance(node, ast.Name) and node not in called)
    return any(type(name.ctx) is ast.Load and name.id not in task.entry_points for name in names)


@functools.lru_cache(512)
def _compiled(file: str, source: str) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            return interpreter.bytecode_of(file, source)
    except NOT_COMPILED:
        return b""
