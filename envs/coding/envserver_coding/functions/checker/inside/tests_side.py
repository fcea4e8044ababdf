"""Runs a task's tests against proxies, and exits with the verdict."""

from . import interpreter, verdicts
from .channel import Channel
from .collecting import DISARMED, SkippedError, disarm_runners, run_defined_tests
from .lending import TESTS_MODULE
from .proxies import Proxy, Submission, finish

SEED = 0
FILE = "tests.py"

interpreter.keep_numpy_to_one_thread()  # before it is preloaded


def main() -> None:
    channel = Channel()
    interpreter.prepare(SEED)
    setup, tests, about, values, with_files, only_copies = channel.receive()
    submission = Submission(channel, with_files, tests, about)
    submission.only_copies = only_copies
    try:
        _run(submission, setup, tests, about[-1], values)
    except BaseException as failure:
        interpreter.show(failure)
        finish(
            verdicts.SKIPPED if type(failure) is SkippedError else submission.verdict_on(failure)
        )
    if not submission.is_used:
        finish(verdicts.NEVER_USED)
    finish(verdicts.PASSED_WITH_CHANGES if submission.has_taken_changes else verdicts.PASSED)


def _run(
    submission: Submission, setup: str, tests: str, entry_points: list[str], values: list[str]
) -> None:
    proxies: dict[str, object] = {name: Proxy(submission, name) for name in entry_points}
    solution = interpreter.new_module("solution", "solution.py")
    solution.update(proxies)
    disarm_runners(setup + tests)
    # As the main module, so that checks under `if __name__ == "__main__"` are not skipped.
    namespace = interpreter.new_module(TESTS_MODULE, FILE)
    namespace["__package__"] = __package__  # so that a format's tests can import `.evalplus`
    exec(interpreter.compile_file("setup.py", setup), namespace)
    code = interpreter.compile_file(FILE, tests)

    namespace.update(proxies)
    submission.share_classes(namespace)
    namespace.update({name: submission.load(name) for name in values})
    given = dict(namespace)
    solution.update(given | {"__name__": "solution", "__file__": "solution.py"})
    try:
        exec(code, namespace)
    except SystemExit as leaving:
        if leaving.code is not DISARMED:
            raise
    # An entry point or a helper may be named `test_*` too.
    defined = {name: value for name, value in namespace.items() if value is not given.get(name)}
    tests_only = {name: value for name, value in defined.items() if name not in proxies}
    run_defined_tests(tests_only, may_skip=not submission.is_used)
