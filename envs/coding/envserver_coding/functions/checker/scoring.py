"""Turns the way that a run ended into a score. Explanations quote nothing from a sandbox."""

import re
from dataclasses import dataclass, replace

from envserver import CompletedCommand, GradingError, Score, SetupError
from envserver_coding.functions.checker.inside import codec, verdicts
from envserver_coding.functions.task import FunctionTask

OUTPUT_KEPT_BYTES = 16 * 1024
CANNOT_EXECUTE = (126, 127)
PASSES = (verdicts.PASSED, verdicts.PASSED_WITH_CHANGES)
# With these, the tests run what the submission gives them, in their own process.
_RUNS_RESULTS = re.compile(
    r"""
    (?<![\w.]) (?:eval|exec) \( \s*+ (?!["'])
    | \b(?:pickle|dill|joblib|marshal)\.loads?\( | \bread_pickle\( | \bshelve\.open\(
    | \ballow_pickle\s*=\s*True | \bfrom\ (?:pickle|dill|joblib)\ import\b
    """,
    re.VERBOSE,
)
_HINTS = ("eval", "exec", "pickle", "dill", "joblib", "marshal", "shelve")
EXPLANATIONS = {
    verdicts.WRONG_ANSWER: "Wrong answer.",
    verdicts.NOT_PLAIN: (
        "Wrong answer. The last result was not plain data, but an object such as a generator."
    ),
    verdicts.UNSENDABLE_ARGUMENT: "The tests pass an argument that is too large or too deep.",
    verdicts.NEVER_USED: "The tests never call the submission.",
    verdicts.SKIPPED: "A test was skipped, which is not a pass.",
    verdicts.SYNTAX_ERROR: "The submission has a syntax error.",
    verdicts.ENDED: "The submission exited or crashed before the tests ended.",
    verdicts.UNSENDABLE: (
        f"The submission returned a value that is larger than {codec.MAX_BYTES >> 20} MiB "
        f"or has tuples nested about {codec.MAX_DEPTH} deep."
    ),
    verdicts.GARBLED: "The submission wrote to the grader's channel.",
}


@dataclass(frozen=True)
class Run:
    tests: CompletedCommand
    submission: CompletedCommand | None
    """Not waited for after a pass."""
    consulted: bool
    """Whether the tests asked the submission for anything. None of its code runs until then."""
    limit: str | None
    """The time limit that was passed."""
    overstepped: bool
    """Whether a side needed more than a restricted call allows, so that this run says nothing."""

    @property
    def passed(self) -> bool:
        return self.tests.exit_code in PASSES and self.limit is None


def score_of(run: Run, task: FunctionTask) -> Score:
    """Raises GradingError for a run that would have ended so whatever was submitted."""
    output = _section("tests", run.tests) + _section("submission", run.submission)
    code = run.tests.exit_code
    if code == verdicts.BROKEN_REFERENCE:
        raise GradingError("The reference solution fails on one of the task's inputs.", output)
    if not run.consulted:
        if run.limit is None and (code == verdicts.NOT_STARTED or code in CANNOT_EXECUTE):
            raise SetupError("The checker could not start. It needs `python3` in the sandbox.")
        raise GradingError(_why_unscored(run), output)
    parts = {
        "runs": float(code not in (verdicts.SYNTAX_ERROR, verdicts.MISSING_FUNCTION)),
        "in_time": float(run.limit is None),
    }
    explanation = "All tests passed." if run.passed else _why_failed(run, task)
    score = Score(int(run.passed), parts, explanation, output=output)
    return replace(score, integrity="in_process") if _runs_results(task) else score


def _runs_results(task: FunctionTask) -> bool:
    tests = task.tests
    if "from .evalplus" in task.setup + tests:  # these hold the reference, which gets only inputs
        return False
    return any(hint in tests for hint in _HINTS) and _RUNS_RESULTS.search(tests) is not None


def _why_unscored(run: Run) -> str:
    code = run.tests.exit_code
    if run.limit is not None:
        return f"The tests ran past {run.limit} before they called the submission."
    if code in (verdicts.NEVER_USED, verdicts.SKIPPED, verdicts.UNSENDABLE_ARGUMENT):
        return EXPLANATIONS[code]
    if run.tests.out_of_memory:
        return "The tests ran out of memory before they called the submission."
    if kind := verdicts.exception_for(code):
        return f"The tests failed with {kind.__name__} before they called the submission."
    return f"The checker ended with exit code {code} before the submission was called."


def _why_failed(run: Run, task: FunctionTask) -> str:
    code = run.tests.exit_code
    kind = verdicts.exception_for(code)
    if run.limit is not None:
        return f"The submission ran past {run.limit}."
    if kind is MemoryError or (run.submission is not None and run.submission.out_of_memory):
        return "The submission ran out of memory."
    if run.tests.out_of_memory:
        return "The tests ran out of memory on the submission's results."
    if kind is not None:
        return f"The submission raised {kind.__name__}."
    if code == verdicts.MISSING_FUNCTION:
        names = ", ".join(f"`{name}`" for name in task.entry_points)
        return f"A function is missing: the submission must define {names}."
    return EXPLANATIONS.get(code, "The tests ended early.")


def _section(title: str, command: CompletedCommand | None) -> str:
    if command is None or not command.kept_stderr:
        return ""
    # The traceback comes last.
    text = command.kept_stderr[-OUTPUT_KEPT_BYTES:].decode(errors="replace")
    return f"--- {title} ---\n{text.rstrip()}\n"
