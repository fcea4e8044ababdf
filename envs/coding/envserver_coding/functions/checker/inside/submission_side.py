"""Runs the submission and answers calls to it. The other side trusts nothing from here."""

import builtins
import posix

from . import interpreter, verdicts
from .channel import DIGEST, GAVE_UP, RAISED, READY, RETURNED, Channel, frame
from .codec import CodecError, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

SEED = 1
FILE = "solution.py"
# What the compiler raises for a NUL, or for nesting too deep, differs between versions.
NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)


def main() -> None:
    channel = Channel()
    interpreter.prepare(SEED)
    source, starter, entry_points = channel.receive()
    channel.send(frame(READY))
    # None of the submission runs before the first call, so it is never to blame until then.
    call = channel.receive()
    functions = _load(channel, source, starter, entry_points)
    while True:
        name, arguments, keywords = call
        try:
            function = functions[name.removesuffix(DIGEST)]
            reply = _call(function, arguments, keywords, name.endswith(DIGEST))
        except CodecError as error:
            _give_up(channel, verdicts.UNSENDABLE, error)
        interpreter.flush()
        channel.send(reply)
        try:
            call = channel.receive()
        except EOFError:  # the tests have ended
            return


def _load(channel: Channel, source: str, starter: str, entry_points: list[str]) -> "dict[str, Any]":
    try:
        code = interpreter.compile_file(FILE, source)
    except NOT_PYTHON as error:
        _give_up(channel, verdicts.SYNTAX_ERROR, error)

    namespace = interpreter.new_module("solution", FILE)
    if not source.startswith(starter):
        _run_starter(starter, namespace)
    stubs = [namespace.get(name) for name in entry_points]
    try:
        exec(code, namespace)
    except Exception as error:
        _give_up(channel, verdicts.code_for(type(error)), error)

    functions = [namespace.get(name) for name in entry_points]
    if functions == stubs or not all(map(callable, functions)):
        _give_up(channel, verdicts.MISSING_FUNCTION, NameError(", ".join(entry_points)))
    return dict(zip(entry_points, functions, strict=True))


def _run_starter(starter: str, namespace: "dict[str, Any]") -> None:
    """For its imports and helpers. It may end in a `def` line with no body, or not run at all."""
    for source in (starter, f"{starter.rstrip()}\n    pass\n"):
        try:
            exec(interpreter.compile_file("starter.py", source), namespace)
        except Exception:
            continue
        return


def _call(
    function: "Callable[..., object]", arguments: "Any", keywords: "Any", wants_digest: bool
) -> bytes:
    try:
        result = function(*arguments, **keywords)
        return frame((RETURNED, digest(result) if wants_digest else result))
    except CodecError:
        raise
    except Exception as error:
        interpreter.show(error)
        kind = next(base for base in type(error).__mro__ if _is_built_in(base))
        # A class of the submission's own may word its message in its own way.
        details = error.args if kind is type(error) else (str(error),)
        return frame((RAISED, (kind.__name__, details)))


def _is_built_in(kind: type) -> bool:
    return getattr(builtins, kind.__name__, None) is kind


def _give_up(channel: Channel, verdict: int, error: BaseException) -> "NoReturn":
    interpreter.show(error)
    channel.send(frame((GAVE_UP, verdict)))
    posix._exit(1)
