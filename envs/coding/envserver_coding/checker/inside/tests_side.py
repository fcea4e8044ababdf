"""Runs a task's tests against proxies, and exits with the verdict."""

from . import interpreter, verdicts
from .channel import Channel
from .proxies import Submission, finish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SEED = 0
FILE = "tests.py"


def main() -> None:
    channel = Channel()
    interpreter.prepare(SEED)
    setup, tests, entry_points = channel.receive()
    submission = Submission(channel)
    try:
        _run(setup, tests, {name: submission.proxy(name) for name in entry_points})
    except BaseException as failure:
        interpreter.show(failure)
        finish(submission.verdict_on(failure))
    finish(verdicts.PASSED)


def _run(setup: str, tests: str, proxies: dict[str, object]) -> None:
    # As the main module, so that checks under `if __name__ == "__main__"` are not skipped.
    namespace = interpreter.new_module("__main__", FILE)
    exec(interpreter.compile_file("setup.py", setup), namespace)
    namespace.update(proxies)
    given = dict(namespace)
    exec(interpreter.compile_file(FILE, tests), namespace)
    for name, value in list(namespace.items()):
        # An entry point or a helper may be named `test_*` too.
        if name.startswith("test_") and callable(value) and value is not given.get(name):
            _run_to_end(value())


def _run_to_end(result: "Any") -> None:
    """Calling a coroutine or generator function runs none of its checks."""
    if hasattr(result, "cr_frame"):
        import asyncio

        asyncio.run(result)
    elif hasattr(result, "gi_frame"):
        list(result)
