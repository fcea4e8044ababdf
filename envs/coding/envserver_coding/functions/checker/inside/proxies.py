"""The submission as the tests see it: functions that forward their calls."""

import _thread
import builtins
import posix

from . import interpreter, verdicts
from .channel import DIGEST, GAVE_UP, RAISED, READY, RETURNED, Channel, frame
from .codec import COUNT_BYTES, CodecError, Opaque, decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# Loops and test harnesses take these as signals of their own, and would swallow them.
SIGNALS = (StopIteration, StopAsyncIteration, AssertionError)
EXCUSES = (verdicts.SYNTAX_ERROR, verdicts.MISSING_FUNCTION, verdicts.UNSENDABLE)


class SubmissionError(Exception):
    """Raised in place of one of SIGNALS."""


def finish(verdict: int) -> "NoReturn":
    """Exit in a way that no `except` in the tests can stop."""
    interpreter.flush()
    posix._exit(verdict)


class Submission:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._turn = _thread.allocate_lock()
        self._ready = False
        self._last_request = b""
        self._last_result: object = None
        self._last_raised: tuple[Exception, type[Exception]] | None = None

    def proxy(self, name: str) -> "Callable[..., object]":
        """Its attribute `digest` makes the same call, and gives only the result's digest."""
        forward = self._forwarder(name)
        vars(forward)["digest"] = self._forwarder(name + DIGEST)
        return forward

    def _forwarder(self, name: str) -> "Callable[..., object]":
        def forward(*arguments: object, **keywords: object) -> object:
            with self._turn:
                return self._call((name, arguments, keywords))

        forward.__name__ = forward.__qualname__ = name
        return forward

    def verdict_on(self, failure: BaseException) -> int:
        """What to blame for the exception that ended the tests."""
        if not self._ready:
            return verdicts.code_for(type(failure))
        if not _is_plain(decode(self._last_request[COUNT_BYTES:])):
            return verdicts.NOT_PLAIN_ARGUMENT
        if self._last_raised is not None and self._last_raised[0] is failure:
            return verdicts.code_for(self._last_raised[1])
        return verdicts.WRONG_ANSWER if _is_plain(self._last_result) else verdicts.NOT_PLAIN

    def _call(self, call: object) -> object:
        try:
            self._last_request = frame(call)
        except CodecError as error:
            interpreter.show(error)
            finish(verdicts.NOT_PLAIN_ARGUMENT)
        try:
            self._last_result, self._last_raised = self._exchange(self._last_request)
        except BaseException as error:
            interpreter.show(error)
            if not self._ready:
                finish(verdicts.NOT_STARTED)
            finish(verdicts.ENDED if isinstance(error, EOFError) else verdicts.GARBLED)
        if self._last_raised is not None:
            raise self._last_raised[0]
        return self._last_result

    def _exchange(self, request: bytes) -> "tuple[object, Any]":
        """What the call returned, and what it raised. Any error here is fatal."""
        if not self._ready:
            self._ready = self._channel.receive() == READY
        self._channel.send(request)
        kind, details = self._channel.receive()
        if kind == RETURNED:
            return details, None
        if kind == RAISED:
            return None, _rebuild(*details)
        # The submission may choose among the ways to fail, and nothing else.
        if kind == GAVE_UP and (details in EXCUSES or verdicts.exception_for(details)):
            finish(details)
        raise ValueError("the reply is of no known kind")


def _rebuild(name: str, arguments: tuple[object, ...]) -> tuple[Exception, type[Exception]]:
    """The exception to raise in the tests, and the type that the submission gave for it."""
    kind = getattr(builtins, name)
    if not issubclass(kind, Exception):
        raise ValueError(f"{name} cannot be raised in the tests")
    if issubclass(kind, SIGNALS):
        return SubmissionError(name, *arguments), kind
    try:
        return kind(*arguments), kind
    except TypeError:
        # A few, such as UnicodeDecodeError, accept only arguments of their own.
        return (UnicodeError if issubclass(kind, UnicodeError) else Exception)(*arguments), kind


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_plain, value))
    return not isinstance(value, Opaque)
