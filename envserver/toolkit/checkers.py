"""Asks a checker, which is a library's code in a function call, whether an answer is right."""

import json
import signal

from envserver import CompletedCommand, GradingError, PythonProgram
from envserver.environment.base import FreshCall

OUT_OF_TIME = 128 + signal.SIGPROF
RIGHT, WRONG = 10, 11


async def ask_checker(
    fresh_call: FreshCall, program: PythonProgram, question: object, control: object
) -> bool:
    """The program reads JSON, and exits with 10 for a right answer and 11 for a wrong one.

    It limits its own CPU time with `signal.ITIMER_PROF`, which a busy host does not run down. An
    answer that passes that limit, or the one on memory, is wrong. So is one that crashes it twice,
    unless the `control`, a question with none of the agent's input, fails too. That raises
    GradingError.
    """
    result = await _run(fresh_call, program, question)
    if result.exit_code not in (RIGHT, WRONG, OUT_OF_TIME):
        tried = await _run(fresh_call, program, control)
        if tried.exit_code not in (RIGHT, WRONG):
            raise GradingError("The checker fails on the task's own answer.", tried.text)
        result = await _run(fresh_call, program, question)
    return result.exit_code == RIGHT


async def _run(fresh_call: FreshCall, program: PythonProgram, question: object) -> CompletedCommand:
    async with fresh_call(program) as call:
        await call.process.write(json.dumps(question))
        call.process.end_input()
        return await call.process.wait()
