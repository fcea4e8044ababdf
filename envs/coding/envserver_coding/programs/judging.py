"""Runs a program on each case, in a sandbox that never sees an expected output."""

import asyncio
from dataclasses import dataclass

from envserver import GradingError, Sandbox
from envserver.toolkit import TimedRun
from envserver_coding.programs.checkers import RunningChecker
from envserver_coding.programs.comparing import is_right
from envserver_coding.programs.languages import Language
from envserver_coding.programs.reading import Program
from envserver_coding.programs.running import MIB, CompileError, build, run
from envserver_coding.programs.task import Case, ProgramTask

# Another right answer may be far longer than the expected one.
MOST_CHECKED_BYTES = 32 * MIB


@dataclass
class Judgement:
    passed: int = 0
    fault: str | None = None
    """The first, in words that give away no case."""
    output: str = ""
    compiles: bool = True
    in_time: bool = True
    has_run: bool = False
    """Whether the program once came to a normal end, which shows that its toolchain works."""
    cpu_s: float = 0.0


async def judge(
    sandbox: Sandbox, task: ProgramTask, program: Program, checker: RunningChecker | None
) -> Judgement:
    language = program.language
    try:
        command = await build(
            sandbox, language, program.code, implicit_imports=task.implicit_imports
        )
    except CompileError as error:
        return Judgement(fault="The program does not compile.", output=str(error), compiles=False)
    judgement = Judgement()
    for number, case in enumerate(task.cases, 1):
        most = (MOST_CHECKED_BYTES if checker else MIB) + 8 * len(case.output)
        ended = await run(sandbox, command, case.input, task.time_limit_s, task.memory_mb, most)
        judgement.cpu_s += ended.result.cpu_s
        judgement.has_run |= ended.result.exit_code == 0 or ended.timed_out
        fault = limit = _limit_passed(task, language, ended)
        if not limit and ended.result.exit_code:
            fault = f"The program ended with exit code {ended.result.exit_code}"
        try:
            if not fault and not await _is_accepted(task, checker, case, ended.output):
                fault = "Wrong answer"
        except GradingError:
            if judgement.fault is None:
                raise
            break  # a program that has already failed must not escape its 0
        judgement.passed += fault is None
        if fault and judgement.fault is None:
            judgement.fault = f"{fault} on case {number} of {len(task.cases)}."
            shown = ended.output[:4096].decode(errors="replace")
            judgement.output = f"{shown}\n{ended.stderr_tail}"
        if limit:  # the other cases would take as long
            judgement.in_time = not ended.timed_out
            break
    if checker and judgement.fault is None:
        await checker.require_a_refusal(task.cases)
    return judgement


async def _is_accepted(
    task: ProgramTask, checker: RunningChecker | None, case: Case, printed: bytes
) -> bool:
    if checker:
        return await checker.accepts(case, printed)
    return await asyncio.to_thread(is_right, task, printed, case.output.encode(errors="replace"))


def _limit_passed(task: ProgramTask, language: Language, ended: TimedRun) -> str | None:
    most_bytes = (task.memory_mb + language.runtime_mb) * MIB
    if ended.result.out_of_memory or ended.result.peak_memory_bytes > most_bytes:
        return f"The program used more than {task.memory_mb} MB"
    if ended.timed_out:
        return f"The program ran past the time limit of {task.time_limit_s:g} s"
    return "The program printed far too much" if ended.output_exceeded else None
