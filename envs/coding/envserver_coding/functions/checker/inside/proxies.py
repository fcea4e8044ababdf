"""The submission as the tests see it. Nothing that it sends is trusted."""

import builtins
import posix
import re
import sys
from functools import cached_property

from . import interpreter, lending, verdicts
from .channel import GAVE_UP, RAISED, READY, RETURNED, Channel
from .handles import Mirror, is_handle
from .objects import TASK
from .operations import CALL, GET, HARMLESS, LOAD, perform
from .peer import Peer
from .values import KINDS, Blanks, Kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .expecting import Expectations

# Loops and test harnesses take these as signals of their own, and would swallow them.
SIGNALS = (StopIteration, StopAsyncIteration, AssertionError)
EXCUSES = (verdicts.SYNTAX_ERROR, verdicts.MISSING_FUNCTION, verdicts.UNSENDABLE)
HARNESSES = ("unittest", "pytest", "_pytest", lending.TESTS_MODULE, __package__)
_IGNORED_FAILURE = r"except AssertionError:\s*pass(?!\s*else)"
_NAMES_BLANKS = (
    r"\b(ma|NA|U?Int\d+|Float\d+)\b|\.mask\b(?!\()|mstats|Dtype|[\"'](string|boolean)\W"
    r"|convert_dtypes|dtype_backend|isocalendar"
)
_UNPATCHED = (sys.stdout, sys.stderr, sys.stdin, input, print)


class SubmissionError(Exception):
    """Raised in place of one of SIGNALS."""


def finish(verdict: int) -> "NoReturn":
    """Exit in a way that no `except` in the tests can stop."""
    interpreter.flush()
    posix._exit(verdict)


class Proxy:
    """An entry point that is only called. The submission is not loaded until then."""

    def __init__(self, submission: "Submission", name: str) -> None:
        self.__submission__ = submission
        self.__name__ = self.__qualname__ = name

    def __call__(self, /, *arguments: object, **keywords: object) -> "Any":
        return self.__submission__.ask(CALL, self.__name__, arguments, tuple(keywords.items()))

    def __getattr__(self, name: str) -> "Any":
        if name.startswith(("__", "_pytest")) and name != "__wrapped__":
            raise AttributeError(name)
        return self.__submission__.ask(GET, self.__name__, (name,))

    def __deepcopy__(self, _: object) -> "Proxy":
        return self


class Submission(Peer):
    is_suspect = True

    def __init__(self, channel: Channel, with_files: bool, tests: str, about: "Any") -> None:
        """`about` has the arguments of `Expectations`."""
        super().__init__(channel, with_files)
        self.is_loaded = self.is_used = False
        self._tests, self._about = tests, about
        self._classes: dict[str, type] = {}
        self._told_classes = 0
        self._patched: tuple[Any, ...] = _UNPATCHED
        self._last_result_is_handle = False
        self._last_raised: tuple[BaseException, type[BaseException]] | None = None
        if self.folder:
            self.folder.keep_off_the_import_path()

    def share_classes(self, namespace: "dict[str, Any]") -> None:
        """Their instances cross by value."""
        for value in namespace.values():
            if type(value) is not Mirror and isinstance(value, type) and lending.is_own(value):
                self._classes[value.__name__] = value

    def load(self, name: str) -> object:
        """A class or a constant, which the tests need before they call anything."""
        was_used = self.is_used
        value = self.ask(LOAD, name)
        self.is_used = was_used or not callable(value)
        return value

    def ask(
        self, operation: str, target: object, arguments: "Any" = (), keywords: "Any" = ()
    ) -> "Any":
        if not self.is_loaded:
            self._await_start()
        self.is_used = True
        result = super().ask(operation, target, arguments, keywords)
        self._last_result_is_handle = type(target) is str and is_handle(result)
        return result

    def verdict_on(self, failure: BaseException) -> int:
        """What to blame for the exception that ended the tests."""
        if not self.is_loaded:
            return verdicts.code_for(type(failure))
        if self._last_raised is not None and self._last_raised[0] is failure:
            return verdicts.code_for(self._last_raised[1])
        return verdicts.NOT_PLAIN if self._last_result_is_handle else verdicts.WRONG_ANSWER

    def answer(self, message: "list[Any]") -> tuple[str, object]:
        operation, details = message
        message.clear()
        try:
            if operation == GAVE_UP:
                _give_up(details)
            number, arguments, keywords = details
            target, arguments, keywords = self.lent[number], (*arguments,), dict(keywords)
            is_permitted = lending.permits(operation, target, arguments)
        except BaseException as error:
            self.cannot_go_on(error)
        if not is_permitted:
            return RAISED, AttributeError("that part of the tests' object does not cross")
        try:
            return RETURNED, perform(operation, target, arguments, keywords)
        except BaseException as error:
            # A failed check must be neither swallowed nor read for the right answer.
            is_check = isinstance(error, AssertionError) or not isinstance(error, Exception)
            if is_check and f"raise {type(error).__name__}" not in self._tests:
                interpreter.show(error)
                finish(verdicts.WRONG_ANSWER)
            return RAISED, error

    def admit(self, error: "Any", operation: str) -> BaseException:
        kind = type(error)
        if not issubclass(kind, BaseException):
            self.cannot_go_on(TypeError("what was raised is no exception"))
        is_expected = self._is_expected(kind) or (kind is StopIteration and operation == "__next__")
        if not issubclass(kind, Exception) and not is_expected:
            finish(verdicts.ENDED)
        if issubclass(kind, SIGNALS) and not is_expected:
            error = SubmissionError(kind.__name__, *error.args)
        self._last_raised = (error, kind)
        return error  # type: ignore[no-any-return]

    def cannot_send(self, error: BaseException) -> "NoReturn":
        interpreter.show(error)
        finish(verdicts.UNSENDABLE_ARGUMENT)

    def cannot_go_on(self, error: BaseException) -> "NoReturn":
        interpreter.show(error)
        if isinstance(error, MemoryError):
            finish(verdicts.code_for(MemoryError))
        finish(verdicts.ENDED if isinstance(error, EOFError | OSError) else verdicts.GARBLED)

    def news(self) -> "list[tuple[Any, ...]]":
        news = super().news()
        if len(self._classes) != self._told_classes:
            self._told_classes = len(self._classes)
            news.append(("classes", *self._classes))
        now = (sys.stdout, sys.stderr, sys.stdin, builtins.input, builtins.print)
        if now != self._patched:
            self._patched = now
            patches = [None if a is b else a for a, b in zip(now, _UNPATCHED, strict=True)]
            news.append(("patched", patches[0] is not None, patches[1] is not None, *patches[2:]))
        if self.folder:
            news.append(("directory", self.folder.working_directory()))
        return news

    def hear(self, topic: str, *parts: "Any") -> None:
        if topic != "printed":
            super().hear(topic, *parts)
            return
        for stream, text in zip((sys.stdout, sys.stderr), parts, strict=True):
            if str.__str__(text):
                stream.write(text)

    def allows(self, name: str) -> bool:
        return name in HARMLESS or self._expectations.allows(name)

    def is_asked_for(self, name: str) -> bool:
        return self._expectations.defines(name)

    def may_swallow(self, error: type[BaseException]) -> bool:
        return self._expectations.swallows and self._is_expected(error)

    def kind_named(self, name: str) -> Kind:
        if name.startswith(("numpy.Masked", "pandas.")):
            Blanks.are_expected = self._expects_blanks
        return super().kind_named(name)

    def _is_expected(self, error: type[BaseException]) -> bool:
        # The submission could give a class of its own any name that it likes.
        is_told = error.__name__ in self._about[-1] if type(error) is Mirror else True
        return is_told and error.__name__ in re.sub(_IGNORED_FAILURE, "", self._tests)

    def is_task_class(self, cls: type) -> bool:
        return self._classes.get(cls.__name__) is cls

    def resolve(self, module: str, name: str) -> "Any":
        if module == TASK:
            return self._classes.get(name)
        found = vars(sys.modules[module]).get(name) if module in sys.modules else None
        if not isinstance(found, type) or found.__module__.partition(".")[0] in HARNESSES:
            return None
        is_value = f"{module}.{name}" in KINDS or found in (bool, object)
        return found if is_value or issubclass(found, Exception | SystemExit) else None

    def name_of(self, value: object) -> tuple[str, str] | None:
        return lending.importable_name(value)

    def lends(self, cls: type) -> bool:
        return lending.is_own(cls)

    def offers(self, cls: type, name: str) -> bool:
        return lending.offers(cls, name)

    @cached_property
    def _expectations(self) -> "Expectations":
        from .expecting import Expectations

        return Expectations(*self._about)

    @cached_property
    def _expects_blanks(self) -> bool:
        return any(re.search(_NAMES_BLANKS, text) for text in (self._tests, *self._about[:2]))

    def _await_start(self) -> None:
        with self.turn:
            try:
                self.is_loaded = self.is_loaded or self.channel.receive() == READY
            except BaseException as error:
                interpreter.show(error)
            if not self.is_loaded:
                finish(verdicts.NOT_STARTED)


def _give_up(verdict: object) -> "NoReturn":
    """The submission may choose among the ways to fail, and nothing else."""
    if type(verdict) is int and (verdict in EXCUSES or verdicts.exception_for(verdict)):
        finish(verdict)
    raise ValueError("the reply is of no known kind")
