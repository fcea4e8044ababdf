"""Runs the tests in one fresh sandbox and the submission in another."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from envserver import CompletedCommand, Sandbox, Score
from envserver_coding.checker.clock import POLL_S, Clock
from envserver_coding.checker.inside.channel import frame
from envserver_coding.checker.inside.verdicts import PASSED
from envserver_coding.checker.programs import start_program
from envserver_coding.checker.scoring import Run, score_of
from envserver_coding.checker.side import Side
from envserver_coding.task import SOLUTION_FILE, FunctionTask

FreshSandbox = Callable[[], AbstractAsyncContextManager[Sandbox]]


async def grade(task: FunctionTask, answer: str, fresh_sandbox: FreshSandbox) -> Score:
    """Raises GradingError if the tests end without having called the submission."""
    for_tests = frame((task.setup, task.tests, task.entry_points))
    for_submission = frame((answer, task.files.get(SOLUTION_FILE, ""), task.entry_points))
    async with AsyncExitStack() as stack:
        tests, submission = await _start_sides(stack, fresh_sandbox)
        ending = asyncio.create_task(tests.process.wait())
        relays = [
            asyncio.create_task(submission.relay_to(tests, for_tests)),
            asyncio.create_task(tests.relay_to(submission, for_submission)),
        ]
        stack.push_async_callback(_cancel, ending, *relays)

        limit = await _watch(ending, Clock(tests, submission, task.time_limit_s))
        if limit is not None:
            tests.process.kill()
        tests_result = await ending
        passed = tests_result.exit_code == PASSED and limit is None
        run = Run(
            tests=tests_result,
            submission=None if passed else await _stop(submission),
            consulted=tests.sent_bytes > 0,
            limit=limit,
        )
    return score_of(run, task)


async def _start_sides(stack: AsyncExitStack, fresh_sandbox: FreshSandbox) -> list[Side]:
    async def start(module: str) -> Side:
        sandbox = await stack.enter_async_context(fresh_sandbox())
        return Side(sandbox, await start_program(sandbox, module))

    # Both must have settled before the stack unwinds, or the slower sandbox would be left behind.
    starts = map(start, ["tests_side", "submission_side"])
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
