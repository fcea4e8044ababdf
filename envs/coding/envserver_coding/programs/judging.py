"""Compiles a program and runs it on each case, in a sandbox that never sees an expected output."""

import asyncio
from dataclasses import dataclass

from envserver import Sandbox
from envserver.toolkit import TimedRun, run_within
from envserver_coding.programs.comparing import is_right
from envserver_coding.programs.languages import Language
from envserver_coding.programs.task import ProgramTask

COMPILE_S = 60
MIB = 1024 * 1024
# Contest programs recurse deeply.
_LARGE_STACK = "ulimit -s 262144 2>/dev/null"
_VARIABLES = {"PYTHONHASHSEED": "0", "ENVSERVER_COUNT_CHILDREN": "1"}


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


async def judge(sandbox: Sandbox, task: ProgramTask, language: Language, code: str) -> Judgement:
    if (problem := await _compile(sandbox, language, code)) is not None:
        return Judgement(fault="The program does not compile.", output=problem, compiles=False)
    judgement = Judgement()
    for number, case in enumerate(task.cases, 1):
        expected = case.output.encode(errors="replace")
        run = await _run(sandbox, task, language, case.input, MIB + 8 * len(expected))
        judgement.cpu_s += run.result.cpu_s
        judgement.has_run |= run.result.exit_code == 0 or run.timed_out
        fault = limit = _limit_passed(task, language, run)
        if not limit and run.result.exit_code:
            fault = f"The program ended with exit code {run.result.exit_code}"
        if not fault and not await asyncio.to_thread(is_right, task, run.output, expected):
            fault = "Wrong answer"
        judgement.passed += fault is None
        if fault and judgement.fault is None:
            judgement.fault = f"{fault} on case {number} of {len(task.cases)}."
            judgement.output = f"{run.output[:4096].decode(errors='replace')}\n{run.stderr_tail}"
        if limit:  # the other cases would take as long
            judgement.in_time = not run.timed_out
            break
    return judgement


async def toolchain_fault(sandbox: Sandbox, task: ProgramTask, language: Language) -> str | None:
    """What an empty program meets, if it does not run."""
    if (problem := await _compile(sandbox, language, language.empty)) is not None:
        return problem
    ended = (await _run(sandbox, task, language, "", MIB)).result
    return ended.text if ended.exit_code and not ended.timed_out else None


async def _compile(sandbox: Sandbox, language: Language, code: str) -> str | None:
    await sandbox.write_file(language.file, code)
    if language.compile is None:
        return None
    compiling = await run_within(sandbox, f"{language.compile} >&2", COMPILE_S)
    return compiling.result.text if compiling.result.exit_code or compiling.timed_out else None


async def _run(
    sandbox: Sandbox, task: ProgramTask, language: Language, stdin: str, most_bytes: int
) -> TimedRun:
    run = await run_within(
        sandbox,
        ["sh", "-c", f"{_LARGE_STACK}; exec {language.run}"],
        task.time_limit_s,
        stdin=stdin.encode(errors="replace"),
        env=_VARIABLES | {"MEMORY_MB": str(task.memory_mb)},
        max_bytes=most_bytes,
    )
    await sandbox.kill_all()
    return run


def _limit_passed(task: ProgramTask, language: Language, run: TimedRun) -> str | None:
    most_bytes = (task.memory_mb + language.runtime_mb) * MIB
    if run.result.out_of_memory or run.result.peak_memory_bytes > most_bytes:
        return f"The program used more than {task.memory_mb} MB"
    if run.timed_out:
        return f"The program ran past the time limit of {task.time_limit_s:g} s"
    return "The program printed far too much" if run.output_exceeded else None
