"""Asks a checker, which is a library's code in a function call, whether an answer is right."""

import json
import signal

from envserver import CompletedCommand, GradingError, PythonProgram
from envserver.environment.base import FreshCall

OUT_OF_TIME = 128 + signal.SIGPROF
_VERDICTS = {b"true\n": True, b"false\n": False}


async def ask_checker(
    fresh_call: FreshCall,
    program: PythonProgram,
    question: object,
    control: object,
    *,
    is_harmless: bool = False,
) -> bool:
    """The program answers each line of JSON with the line `true` or `false`.

    It limits its own CPU time with `signal.ITIMER_PROF`, which a busy host does not run down. An
    answer that passes that limit is wrong. So is one that crashes it twice, unless the `control`, a
    question with none of the agent's input, crashes it too. That raises GradingError.

    Its process is asked again only after a question that `is_harmless`.
    """
    verdict = await _ask(fresh_call, program, question, keeps=is_harmless)
    if isinstance(verdict, CompletedCommand) and verdict.exit_code != OUT_OF_TIME:
        tried = await _ask(fresh_call, program, control)
        if isinstance(tried, CompletedCommand):
            raise GradingError("The checker fails whatever the answer is.", tried.text)
        verdict = await _ask(fresh_call, program, question)
    return verdict is True


async def _ask(
    fresh_call: FreshCall, program: PythonProgram, question: object, *, keeps: bool = False
) -> bool | CompletedCommand:
    """The verdict, or how the process ended without one."""
    async with fresh_call(program) as call:
        await call.process.write(json.dumps(question) + "\n")
        line = b""
        while b"\n" not in line and (more := await call.process.read()):
            line += more
        if line not in _VERDICTS:
            call.process.end_input()
            return await call.process.wait()
        if keeps:
            call.keep()
        return _VERDICTS[line]
