"""Compiles and runs a program as a contest judge does."""

import asyncio

from envserver import Sandbox
from envserver.toolkit import TimedRun, run_within
from envserver_coding.programs.imports import launcher_for
from envserver_coding.programs.languages import Language

COMPILE_S = 60
MIB = 1024 * 1024
# Not input.txt, which many programs take for a sign that they run at home.
STDIN_FILE = ".stdin"
_LAUNCHER_FILE = ".launcher.py"
# Contest programs recurse deeply.
LARGE_STACK = "ulimit -s 262144 2>/dev/null"
_VARIABLES = {
    "ONLINE_JUDGE": "true",
    "PYTHONHASHSEED": "0",
    "PYTHONINTMAXSTRDIGITS": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "ENVSERVER_COUNT_CHILDREN": "1",
}


class CompileError(Exception):
    """The message is what the compiler said."""


async def build(
    sandbox: Sandbox, language: Language, code: str, *, implicit_imports: bool = False
) -> str:
    """Returns the command that runs the program."""
    await sandbox.write_file(language.file, code)
    if language.compile is not None:
        compiling = await run_within(sandbox, f"{language.compile} >&2", COMPILE_S)
        if compiling.result.exit_code or compiling.timed_out:
            raise CompileError(compiling.result.text)
    elif language.name == "python" and (
        launcher := await asyncio.to_thread(
            launcher_for, code, language.file, implicit_imports=implicit_imports
        )
    ):
        await sandbox.write_file(_LAUNCHER_FILE, launcher)
        return language.run.replace(language.file, _LAUNCHER_FILE)
    return language.run


async def run(
    sandbox: Sandbox, command: str, stdin: str, limit_s: float, memory_mb: int, most_bytes: int
) -> TimedRun:
    """Standard input is a regular file, since programs ask for its size or map it."""
    await sandbox.write_file(STDIN_FILE, stdin.encode(errors="replace"))
    ended = await run_within(
        sandbox,
        ["sh", "-c", f"{LARGE_STACK}; exec {command} <{STDIN_FILE}"],
        limit_s,
        env=_VARIABLES | {"MEMORY_MB": str(memory_mb)},
        max_bytes=most_bytes,
    )
    await sandbox.kill_all()
    return ended


async def toolchain_fault(sandbox: Sandbox, language: Language, memory_mb: int) -> str | None:
    """What an empty program meets, if it does not run."""
    try:
        ended = await run(
            sandbox, await build(sandbox, language, language.empty), "", 10, memory_mb, MIB
        )
    except CompileError as error:
        said = str(error)
    else:
        if ended.timed_out or not ended.result.exit_code:
            return None
        said = ended.result.text
    return (
        f"The sandbox has no working toolchain for {language.name}: {' '.join(said.split())[:200]}"
    )
