"""Runs a task's tests against proxies, and exits with the verdict."""

from . import interpreter, verdicts
from .channel import Channel
from .collecting import disarm_unittest, run_defined_tests
from .proxies import Submission, finish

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
    interpreter.new_module("solution", "solution.py").update(proxies)
    disarm_unittest(setup + tests)
    # As the main module, so that checks under `if __name__ == "__main__"` are not skipped.
    namespace = interpreter.new_module("__main__", FILE)
    namespace["__package__"] = __package__  # so that a format's tests can import `.evalplus`
    exec(interpreter.compile_file("setup.py", setup), namespace)
    namespace.update(proxies)
    given = dict(namespace)
    exec(interpreter.compile_file(FILE, tests), namespace)
    # An entry point or a helper may be named `test_*` too.
    defined = {name: value for name, value in namespace.items() if value is not given.get(name)}
    run_defined_tests({name: value for name, value in defined.items() if name not in proxies})
