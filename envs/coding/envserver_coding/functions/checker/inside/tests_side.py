"""Runs a task's tests against proxies, and exits with the verdict."""

from . import interpreter, rehearsal, verdicts
from .channel import READY, RETURNED, Channel, take_standard_streams
from .collecting import DISARMED, SkippedError, disarm_runners, run_defined_tests
from .lending import TESTS_MODULE
from .proxies import Proxy, Submission, finish

SEED = 0
FILE = "tests.py"


def main() -> None:
    interpreter.reseed(SEED)
    finish(_judge(take_standard_streams()))


def _judge(channel: Channel) -> int:
    setup, tests, bytecode, about, values, with_files, only_copies = channel.receive()
    submission = Submission(channel, with_files, tests, about)
    submission.only_copies = only_copies
    try:
        _run(submission, setup, tests, bytecode, about[-1], values)
    except BaseException as failure:
        interpreter.show(failure)
        finish(
            verdicts.SKIPPED if type(failure) is SkippedError else submission.verdict_on(failure)
        )
    if not submission.is_used:
        return verdicts.NEVER_USED
    return verdicts.PASSED_WITH_CHANGES if submission.has_taken_changes else verdicts.PASSED


def _run(
    submission: Submission,
    setup: str,
    tests: str,
    bytecode: tuple[bytes, bytes],
    entry_points: list[str],
    values: list[str],
) -> None:
    proxies: dict[str, object] = {name: Proxy(submission, name) for name in entry_points}
    solution = interpreter.new_module("solution", "solution.py")
    solution.update(proxies)
    disarm_runners(setup + tests)
    # As the main module, so that checks under `if __name__ == "__main__"` are not skipped.
    namespace = interpreter.new_module(TESTS_MODULE, FILE)
    namespace["__package__"] = __package__  # so that a format's tests can import `.evalplus`
    exec(interpreter.compile_file("setup.py", setup, bytecode[0]), namespace)
    code = interpreter.compile_file(FILE, tests, bytecode[1])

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


def _rehearse() -> None:
    sources = (rehearsal.SOLUTION, rehearsal.TESTS)
    bytecode = tuple(interpreter.bytecode_of(FILE, source) for source in sources)
    opening = (*sources, bytecode, ("", "", "", rehearsal.NAMES), (), False, False)
    rehearsal.rehearse(_judge, opening, READY, (RETURNED, rehearsal.RESULT, ()))


interpreter.prepare(SEED)
_rehearse()
