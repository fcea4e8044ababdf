"""Runs the tests and the submission together, in a new sandbox, and scores what is recorded."""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import cache
from importlib.resources import files

from envserver import GradingError, Sandbox, Score
from envserver.toolkit import run_within
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask

FreshSandbox = Callable[[], AbstractAsyncContextManager[Sandbox]]

# For the tests' own work and the libraries' imports, which cannot be timed apart here.
SPARE_S = 10.0
_RUNNER = "envserver_coding.functions.one_process.runner"
_SOURCES = ("functions/one_process/runner.py", "repair/inside/recorder.py")
_VARIABLES = {
    "PYTHONHASHSEED": "0",
    "MPLBACKEND": "Agg",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TZ": "UTC",
}
_FAILURES = {
    "unparsed": "The submission has a syntax error.",
    "missing": "A name is missing: the submission must define {names}.",
    "forged": "The submission changes how the tests compare or report.",
    "skipped": "The submission made a test be skipped.",
    "failed": "A test failed.",
}
_USES_ANY = re.compile(r"\b_?ANY\b")


async def grade_in_one_process(
    task: FunctionTask, submission: str, fresh_sandbox: FreshSandbox
) -> Score:
    """Raises GradingError if the run ends before any of the submission's code has run."""
    token = secrets.token_hex(16)
    order = {
        "token": token,
        "suspects": [SOLUTION_FILE] if "__eq__" in submission else [],
        "starter": task.files.get(SOLUTION_FILE, ""),
        "setup": task.setup,
        "tests": task.tests,
        "entry_points": task.entry_points,
        "with_pytest": any(each.startswith("pytest") for each in task.packages),
    }
    async with fresh_sandbox() as sandbox:
        for path in _SOURCES:
            await sandbox.write_file(f"envserver_coding/{path}", _source(path))
        await sandbox.write_file(SOLUTION_FILE, submission)
        run = await run_within(
            sandbox,
            ["python3", "-S", "-B", "-m", _RUNNER],
            task.time_limit_s + SPARE_S,
            stdin=json.dumps(order).encode(),
            env=_VARIABLES,
        )
    recorded = set(re.findall(rf"^{token} (\w+) ", run.output.decode(errors="replace"), re.M))
    if "started" not in recorded:
        raise GradingError("The tests failed before they loaded the submission.", run.stderr_tail)
    if _uses_any(submission) and not _uses_any(task.solution or ""):
        recorded.add("forged")

    failure = next((text for kind, text in _FAILURES.items() if kind in recorded), None)
    if run.timed_out:
        failure = f"The submission ran past the time limit of {task.time_limit_s:g} s."
    elif run.result.out_of_memory:
        failure = "The submission ran out of memory."
    elif "finished" not in recorded:
        failure = failure or "The submission exited or crashed before the tests ended."
    names = ", ".join(f"`{name}`" for name in task.entry_points)
    parts = {
        "runs": float(recorded.isdisjoint({"unparsed", "missing"})),
        "in_time": float(not run.timed_out),
    }
    explanation = (failure or "All tests passed.").format(names=names)
    return Score(float(failure is None), parts, explanation, "in_process", run.stderr_tail)


def _uses_any(code: str) -> bool:
    """`mock.ANY` equals everything."""
    return "mock" in code and _USES_ANY.search(code) is not None


@cache
def _source(path: str) -> str:
    return files("envserver_coding").joinpath(path).read_text()
