"""Runs the submission and answers calls to it. The other side trusts nothing from here."""

import builtins
import io
import posix
import sys
from importlib import import_module

from . import interpreter, rehearsal, verdicts
from .channel import GAVE_UP, RAISED, READY, RETURNED, Channel, frame, take_standard_streams
from .objects import TASK
from .operations import CALL, LOAD, perform
from .peer import Peer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

SEED = 1
MODULE, FILE = "solution", "solution.py"
# What the compiler raises for a NUL, or for nesting too deep, differs between versions.
NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)
MAX_PRINTED_BYTES = 2 * 1024 * 1024
_PATCHABLE = (
    (sys, "stdout"),
    (sys, "stderr"),
    (sys, "stdin"),
    (builtins, "input"),
    (builtins, "print"),
)
_MISSING = object()


def main() -> None:
    interpreter.reseed(SEED)
    tests, message = _start(take_standard_streams())
    while True:
        message = tests.reply_to(message)


def _start(channel: Channel) -> "tuple[Tests, list[Any]]":
    source, starter, entry_points, constants, with_files, only_copies = channel.receive()
    tests = Tests(channel, with_files)
    tests.only_copies = only_copies
    channel.send(frame(READY))
    # None of the submission runs before the first request, so it is never to blame until then.
    first = channel.receive_bytes()
    tests.load(source, starter, entry_points, constants)
    return tests, tests.receive(first)


class Tests(Peer):
    """The tests as the submission sees them."""

    def __init__(self, channel: Channel, with_files: bool) -> None:
        super().__init__(channel, with_files)
        self._namespace = interpreter.new_module(MODULE, FILE)
        self._entry_points: dict[str, Any] = {}
        self._class_names: tuple[str, ...] = ()
        self._unpatched: list[object] = []
        self._recorders: list[Any] = []
        self._directory = ""

    def load(self, source: str, starter: str, names: list[str], constants: list[str]) -> None:
        try:
            code = interpreter.compile_file(FILE, source)
        except NOT_PYTHON as error:
            self._give_up(verdicts.SYNTAX_ERROR, error)

        namespace = self._namespace
        if not source.startswith(starter):
            _run_starter(starter, namespace)
        stubs = {name: namespace.get(name, _MISSING) for name in names}
        try:
            exec(code, namespace)
        except Exception as error:
            self._give_up(verdicts.code_for(type(error)), error)

        found = self._entry_points = {name: namespace.get(name, _MISSING) for name in names}
        if all(found[name] is stubs[name] for name in names) or any(
            value is _MISSING or not (callable(value) or name in constants)
            for name, value in found.items()
        ):
            self._give_up(verdicts.MISSING_FUNCTION, NameError(", ".join(names)))

    def reply_to(self, message: "list[Any]") -> "list[Any]":
        """Gives the next request."""
        reply = self.answer(message)
        with self.turn:  # the submission's threads may call back too
            interpreter.flush()
            self.send(*reply)
            del reply
            return self.receive()

    def answer(self, message: "list[Any]") -> tuple[str, object]:
        operation, (name, arguments, keywords) = message
        message.clear()
        target = self._entry_points[name] if type(name) is str else self.lent[name]
        if operation == LOAD:
            return RETURNED, target
        try:
            return RETURNED, perform(operation, target, arguments, dict(keywords))
        except (Exception, SystemExit) as error:
            if type(error) is not StopIteration:
                interpreter.show(error)
            return RAISED, error.with_traceback(None)

    def cannot_send(self, error: BaseException) -> "NoReturn":
        is_memory = isinstance(error, MemoryError)
        self._give_up(verdicts.code_for(MemoryError) if is_memory else verdicts.UNSENDABLE, error)

    def cannot_go_on(self, error: BaseException) -> "NoReturn":
        if not isinstance(error, EOFError):  # or else the tests have ended
            interpreter.show(error)
        posix._exit(1)

    def news(self) -> "list[tuple[Any, ...]]":
        news = super().news()
        if self._recorders and any(printed := [_take(each) for each in self._recorders]):
            news.append(("printed", *printed))
        return news

    def hear(self, topic: str, *parts: "Any") -> None:
        if topic == "classes":
            self._class_names = parts
        elif topic == "patched":
            self._patch(*parts)
        elif topic == "directory":
            self._follow(*parts)
        else:
            super().hear(topic, *parts)

    def is_task_class(self, cls: type) -> bool:
        # By name, since a submission often defines the starter's classes again.
        return cls.__name__ in self._class_names and cls.__module__ == MODULE

    def resolve(self, module: str, name: str) -> "Any":
        if module == TASK:
            if not isinstance(self._namespace.get(name), type):
                return type(name, (), {"__module__": MODULE})  # it has the attributes alone
            return self._namespace[name]
        try:
            found = import_module(module)
            for part in filter(None, name.split(".")):
                found = getattr(found, part)
        except (ImportError, AttributeError):
            return None
        return None if module == "__main__" else found

    def stays(self, cls: type) -> bool:
        return any(base is each for base in cls.__mro__ for each in self._entry_points.values())

    def _patch(self, watches_out: bool, watches_errors: bool, *others: object) -> None:
        """What the tests have replaced on their side is replaced here."""
        if not self._unpatched:
            self._unpatched = [getattr(*place) for place in _PATCHABLE]
            self._recorders = [io.TextIOWrapper(io.BytesIO(), "utf-8", "replace") for _ in "12"]
        out, errors = self._recorders
        patches = (out if watches_out else None, errors if watches_errors else None, *others)
        for place, patch, usual in zip(_PATCHABLE, patches, self._unpatched, strict=True):
            setattr(*place, usual if patch is None else patch)

    def _follow(self, directory: str) -> None:
        if directory != self._directory:
            self._directory = directory
            try:  # noqa: SIM105
                posix.chdir(directory)
            except OSError:
                pass  # only the tests have it

    def _give_up(self, verdict: int, error: BaseException) -> "NoReturn":
        interpreter.show(error)
        self.channel.send(frame((GAVE_UP, verdict, ())))
        posix._exit(1)


def _run_starter(starter: str, namespace: "dict[str, Any]") -> None:
    """For its imports and helpers. It may end in a `def` line with no body, or not run at all."""
    for source in (starter, f"{starter.rstrip()}\n    pass\n", f"{starter.rstrip()} pass\n"):
        try:
            exec(interpreter.compile_file("starter.py", source), namespace)
        except Exception:
            continue
        return


def _take(recorder: "Any") -> str:
    if recorder.closed:
        return ""
    recorder.flush()
    printed: bytes = recorder.buffer.getvalue()[:MAX_PRINTED_BYTES]
    recorder.truncate(recorder.seek(0))
    return printed.decode(errors="replace")


def _rehearse() -> None:
    opening = (rehearsal.SOLUTION, "", rehearsal.NAMES, (), False, False)
    call = (CALL, (*rehearsal.NAMES, rehearsal.ARGUMENTS, ()), ())
    rehearsal.rehearse(lambda channel: Tests.reply_to(*_start(channel)), opening, call, call)


interpreter.prepare(SEED)
_rehearse()
