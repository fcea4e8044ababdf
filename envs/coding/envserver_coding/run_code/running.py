"""Answers one request: Python in a fork of a warm interpreter, and the rest in a new sandbox."""

import asyncio
import base64
import contextlib
import re
import signal
from pathlib import Path

from envserver import PythonProgram, RouteSandboxes, Sandbox, SetupError, Task
from envserver.toolkit import call_within, run_within
from envserver_coding.functions.libraries import LARGE, PACKAGES, libraries_in, packages_for
from envserver_coding.programs.running import LARGE_STACK, STDIN_FILE
from envserver_coding.run_code.runners import RUNNERS
from envserver_coding.run_code.wire import CommandRun, RunCodeReply, RunCodeRequest

SEGMENTATION_FAULT = 128 + signal.SIGSEGV
MOST_FETCHED_BYTES = 64 * 1024 * 1024
# A model writes these imports, and each list of packages is kept on disk. So there are only two.
COMMON = frozenset({"mpmath", "networkx", "numpy", "pytest", "sortedcontainers", "sympy"})
_WITH_LARGE = {name for name, package in PACKAGES.items() if package in LARGE}
# All that verl puts before a function.
_PRELOAD = """
    bisect collections copy datetime functools heapq itertools json math operator random re
    statistics string traceback typing
"""
_SCRIPT = PythonProgram(Path(__file__).with_name("inside"), "script", tuple(_PRELOAD.split()))
# A fork has no file of its own, and its standard input has no size.
_NEEDS_FILES = re.compile(r"\b(?:__file__|argv|inspect|doctest|fstat|mmap)\b")
_VARIABLES = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}


async def run_code(request: RunCodeRequest, sandboxes: RouteSandboxes) -> RunCodeReply:
    like = Task(
        id="run_code",
        prompt="",
        packages=await _packages_for(request),
        limits={"memory_mb": request.memory_mb} if request.memory_mb > 0 else {},
    )
    is_plain = not (request.files or request.fetch_files or like.packages)
    if request.language == "python" and is_plain and not _NEEDS_FILES.search(request.code):
        source, stdin = request.code.encode(), (request.stdin or "").encode()
        async with sandboxes.fresh_call(like, _SCRIPT) as call:
            message = len(source).to_bytes(4, "little") + source + stdin
            ended = await call_within(call, request.run_timeout, stdin=message)
        # A fork's stack has less room to grow.
        if ended.result.exit_code != SEGMENTATION_FAULT and not call.overstepped(ended.result):
            return _reply(None, CommandRun.of(ended), {})
    async with sandboxes.fresh_sandbox(like) as sandbox:
        return await _run_in(sandbox, request)


async def _packages_for(request: RunCodeRequest) -> tuple[str, ...]:
    if request.language not in ("python", "pytest"):
        return ()
    files = (content for path, content in request.files.items() if path.endswith(".py"))
    sources = [request.code, *(each.decode(errors="replace") for each in files if each)]
    imported = {"pytest"} & {request.language}
    for source in sources:
        if any(name in source for name in COMMON | _WITH_LARGE):
            imported |= await asyncio.to_thread(libraries_in, source)
    if imported & _WITH_LARGE:
        return packages_for(COMMON | _WITH_LARGE)
    return packages_for(COMMON) if imported & COMMON else ()


async def _run_in(sandbox: Sandbox, request: RunCodeRequest) -> RunCodeReply:
    runner = RUNNERS[request.language]
    own = {runner.file: request.code, STDIN_FILE: request.stdin or ""}
    try:
        for path, content in {**request.files, **own}.items():
            if content is not None:
                await sandbox.write_file(path, content)
    except (OSError, ValueError) as error:
        return RunCodeReply(status="SandboxError", message=f"A file cannot be written: {error}")
    # Before its code has run, or that could make it seem missing.
    if (await sandbox.run(["sh", "-c", f"command -v {runner.toolchain}"])).exit_code:
        raise SetupError(
            f"The sandbox has no `{runner.toolchain}`, which {request.language} needs. Install it "
            "on the host, or serve with an --image that has it."
        )

    async def run(command: str, limit_s: float) -> CommandRun:
        line = ["sh", "-c", f"{LARGE_STACK}; exec {command}"]
        return CommandRun.of(await run_within(sandbox, line, limit_s, env=_VARIABLES))

    compiled = ran = None
    if runner.compile:
        compiled = await run(runner.compile, request.compile_timeout)
    if compiled is None or compiled.return_code == 0:
        ran = await run(f"{runner.run} <{STDIN_FILE}", request.run_timeout)
    return _reply(compiled, ran, await _fetch(sandbox, request.fetch_files))


async def _fetch(sandbox: Sandbox, paths: list[str]) -> dict[str, str]:
    """What is missing, or does not fit beside the others, is left out."""
    files, room = {}, MOST_FETCHED_BYTES
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            content = await sandbox.read_file(path, max_bytes=room)
            files[path], room = base64.b64encode(content).decode(), room - len(content)
    return files


def _reply(
    compiled: CommandRun | None, ran: CommandRun | None, files: dict[str, str]
) -> RunCodeReply:
    return RunCodeReply(
        status="Success" if ran and ran.return_code == 0 else "Failed",
        compile_result=compiled,
        run_result=ran,
        files=files,
    )
