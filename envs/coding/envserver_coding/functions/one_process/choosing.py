"""Decides whether a task is graded in one process. No submission has a say in it."""

import re

from envserver import GradingError, Score
from envserver_coding.functions.checker import grade
from envserver_coding.functions.checker.grading import MOST_REMEMBERED, FreshCall
from envserver_coding.functions.one_process.grading import FreshSandbox, grade_in_one_process
from envserver_coding.functions.task import FunctionTask

# These cross to the submission's side, and a figure is never shown.
_HARMLESS_PATCHES = re.compile(
    r"""
    (?:\bmonkeypatch\.setattr | \bpatch(?:\.object)?) \( \s* ["']?
    (?: sys (?:\.|,\s*["']) std(?:in|out|err) | builtins (?:\.|,\s*["']) (?:input|print)
      | matplotlib\.pyplot\.show ) ["']
    """,
    re.VERBOSE,
)
_PATCHES = re.compile(
    r"""
    (?<![\w.]) (?:(?:unittest\.)?mock\.|mocker\.)? patch (?:\.object|\.dict|\.multiple)? \(
    | \bmonkeypatch\. | \bpyfakefs\b | \brequests_mock\b | \bfreeze_time\b
    """,
    re.VERBOSE,
)
_CURRENT_FIGURE = re.compile(r"\b(?:plt|pyplot)\.(?:gc[af]|get_fignums|fignum_exists)\(")
_by_reference: dict[int, bool] = {}


def may_need_one_process(task: FunctionTask) -> bool:
    patches = "patch" in task.tests and _PATCHES.search(task.tests) is not None
    return task.written_for_one_process or patches or _shares_state(task)


async def needs_one_process(
    task: FunctionTask, fresh_call: FreshCall, fresh_sandbox: FreshSandbox
) -> bool:
    """Where the tests' text leaves it open, only a reference that passes in no other way tells."""
    if not may_need_one_process(task):
        return False
    if task.solution is None or (task.written_for_one_process and _shares_state(task)):
        return _shares_state(task)
    key = hash(task.model_dump_json())
    if (needs := _by_reference.get(key)) is None:
        split = await _grade_split(task, task.solution, fresh_call)
        if not split.parts.get("in_time", 1):  # a busy host must not choose the weaker grader
            return False
        needs = not split.reward and bool(
            (await grade_in_one_process(task, task.solution, fresh_sandbox)).reward
        )
        if len(_by_reference) >= MOST_REMEMBERED:
            _by_reference.clear()
        _by_reference[key] = needs
    return needs


def _shares_state(task: FunctionTask) -> bool:
    """Split, such tests may well pass, but without checking what they were written to check."""
    tests, solution = task.tests, task.solution or ""
    if ".seed(" in tests and "random" in solution and "seed" not in solution:
        return True
    is_suspect = any(word in tests for word in ("patch", "mock", "fakefs", "freeze", "plt", "plot"))
    return is_suspect and bool(
        _PATCHES.search(_HARMLESS_PATCHES.sub("", tests)) or _CURRENT_FIGURE.search(tests)
    )


async def _grade_split(task: FunctionTask, solution: str, fresh_call: FreshCall) -> Score:
    try:
        return await grade(task, solution, fresh_call)
    except GradingError as error:
        return Score(0, {"in_time": float("time limit" not in str(error))})
