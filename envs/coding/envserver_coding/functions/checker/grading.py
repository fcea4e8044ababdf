"""Runs the tests in one function call and the submission in another."""

import asyncio
import functools
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from pathlib import Path

from envserver import Call, CompletedCommand, PythonProgram, Score
from envserver_coding.functions.checker.clock import POLL_S, Clock
from envserver_coding.functions.checker.inside.channel import frame
from envserver_coding.functions.checker.inside.verdicts import ENDED, PASSED_WITH_CHANGES
from envserver_coding.functions.checker.scoring import PASSES, Run, score_of
from envserver_coding.functions.checker.side import Side
from envserver_coding.functions.checker.sources import bytecode_of, has_variables
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask

FreshCall = Callable[..., AbstractAsyncContextManager[Call]]

# What most tasks and submissions import.
PRELOAD = ("collections", "functools", "heapq", "itertools", "math", "re", "typing")
# These take longer to import than most tests take to run.
SLOW_LIBRARIES = ("numpy", "pandas", "pytest")
INSIDE = Path(__file__).parent / "inside"
MOST_REMEMBERED = 100_000
_need_changes: set[int] = set()


async def grade(task: FunctionTask, answer: str, fresh_call: FreshCall) -> Score:
    """Raises GradingError if the tests end before any of the submission's code has run."""
    run = await _run(task, answer, fresh_call)
    score = score_of(run, task)
    has_changed = run.passed and run.tests.exit_code == PASSED_WITH_CHANGES
    if has_changed and await _passes_only_by_changes(task, answer, fresh_call):
        explanation = "Wrong answer. It passes only because it changes the tests' own values."
        return replace(score, reward=0, explanation=explanation)
    return score


async def _passes_only_by_changes(task: FunctionTask, answer: str, fresh_call: FreshCall) -> bool:
    """As one does that empties `items` in `f(items) == sorted(items)`, unlike the reference."""
    key = hash((task.setup, task.tests, task.solution))
    if task.solution in (None, answer) or key in _need_changes or not has_variables(task):
        return False
    if (await _run(task, answer, fresh_call, only_copies=True)).passed:
        return False
    reference = await _run(task, task.solution or "", fresh_call, only_copies=True)
    if not reference.passed and reference.limit is None and len(_need_changes) < MOST_REMEMBERED:
        _need_changes.add(key)
    return reference.passed


async def _run(
    task: FunctionTask, answer: str, fresh_call: FreshCall, *, only_copies: bool = False
) -> Run:
    run = await _try(task, answer, fresh_call, only_copies)
    if run.overstepped:
        run = await _try(task, answer, functools.partial(fresh_call, restricted=False), only_copies)
    return run


async def _try(task: FunctionTask, answer: str, fresh_call: FreshCall, only_copies: bool) -> Run:
    async with AsyncExitStack() as stack:
        tests, submission = await _start_sides(stack, fresh_call, task)
        starter, values = task.files.get(SOLUTION_FILE, ""), _values_among_entry_points(task)
        with_files = not (tests.call.is_restricted and submission.call.is_restricted)
        about = (starter, task.solution or "", task.prompt, task.entry_points)
        bytecode = (bytecode_of("setup.py", task.setup), bytecode_of("tests.py", task.tests))
        how = (values, with_files, only_copies)
        for_tests = frame((task.setup, task.tests, bytecode, about, *how))
        for_submission = frame((answer, starter, task.entry_points, *how))
        ending = asyncio.create_task(tests.process.wait())
        relays = [
            asyncio.create_task(submission.relay_to(tests, for_tests)),
            asyncio.create_task(tests.relay_to(submission, for_submission)),
        ]
        stack.push_async_callback(_cancel, ending, *relays)

        limit = await _watch(ending, Clock(tests, submission, task))
        if limit is not None:
            tests.process.kill()
        tests_result = await ending
        passed = tests_result.exit_code in PASSES and limit is None
        submission_result = None if passed else await _stop(submission)
        overstepped = tests.call.overstepped(tests_result)
        # Not after a wrong answer, or a submission could buy itself a second try.
        if tests_result.exit_code == ENDED and submission_result is not None:
            overstepped = submission.call.overstepped(submission_result)
        return Run(
            tests=tests_result,
            submission=submission_result,
            consulted=tests.sent_bytes > 0,
            limit=limit,
            overstepped=overstepped and limit is None,
        )


def _values_among_entry_points(task: FunctionTask) -> tuple[str, ...]:
    """The classes and constants of which the tests need more than to call them."""
    code = f"\n{task.files.get(SOLUTION_FILE, '')}\n{task.solution or ''}"
    return tuple(
        name
        for name in task.entry_points
        if f"\ndef {name}(" not in code
        and re.search(rf"\b{re.escape(name)}\b(?! *\()", f"{task.setup}\n{task.tests}")
    )


def _programs_for(task: FunctionTask) -> tuple[PythonProgram, PythonProgram]:
    supplied = {re.split(r"[^\w-]", package)[0].lower() for package in task.packages}
    slow = [name for name in SLOW_LIBRARIES if name in supplied]
    for_tests = [name for name in slow if name == "pytest" or name in task.setup + task.tests]
    for_submission = [
        name for name in slow if f"import {name}" in task.files.get(SOLUTION_FILE, "")
    ]
    return (
        PythonProgram(INSIDE, "tests_side", (*PRELOAD, *for_tests)),
        PythonProgram(INSIDE, "submission_side", (*PRELOAD, *for_submission)),
    )


async def _start_sides(
    stack: AsyncExitStack, fresh_call: FreshCall, task: FunctionTask
) -> list[Side]:
    async def start(program: PythonProgram) -> Side:
        return Side(await stack.enter_async_context(fresh_call(program)))

    # Both must have settled before the stack unwinds, or the slower sandbox would be left behind.
    starts = map(start, _programs_for(task))
    sides = []
    for result in await asyncio.gather(*starts, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        sides.append(result)
    return sides


async def _watch(ending: asyncio.Task[CompletedCommand], clock: Clock) -> str | None:
    """Wait until the tests end or a limit is passed, and name the limit."""
    while not ending.done():
        await asyncio.wait([ending], timeout=POLL_S)
        over_at_once = ending.done() and clock.elapsed_s < POLL_S
        if not over_at_once and (limit := await clock.poll()):
            return limit
    return None


async def _stop(side: Side) -> CompletedCommand:
    side.process.kill()
    return await side.process.wait()


async def _cancel(*tasks: asyncio.Task[object]) -> None:
    """A lost sandbox fails these too, but `grade` has heard of it by another way."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
