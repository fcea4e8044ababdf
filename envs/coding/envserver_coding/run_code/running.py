"""Answers one request: Python in a fork of a warm interpreter, and the rest in a new sandbox."""

import base64
import contextlib
import re
import signal
from pathlib import Path

from envserver import PythonProgram, RouteSandboxes, Sandbox, SetupError, Task
from envserver.toolkit import call_within, run_within
from envserver_coding.programs.running import LARGE_STACK, STDIN_FILE
from envserver_coding.run_code.packages import PROBE, libraries_of, packages_with
from envserver_coding.run_code.runners import RUNNERS
from envserver_coding.run_code.wire import CommandRun, RunCodeReply, RunCodeRequest

SEGMENTATION_FAULT = 128 + signal.SIGSEGV
MOST_FETCHED_BYTES = 64 * 1024 * 1024
PROBE_S = 30
# All that verl puts before a function.
_PRELOAD = """
    bisect collections copy datetime functools heapq itertools json math operator random re
    statistics string traceback typing
"""
_SCRIPT = PythonProgram(Path(__file__).with_name("inside"), "script", tuple(_PRELOAD.split()))
# A fork has no file of its own, its standard input is a pipe, and its interpreter never ends.
_NEEDS_A_PROCESS = re.compile(
    r"\b(?:__file__|argv|inspect|doctest|f?stat|mmap|l?seek|os\.read|__del__)\b"
)
_VARIABLES = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}


async def run_code(request: RunCodeRequest, sandboxes: RouteSandboxes) -> RunCodeReply:
    libraries = await libraries_of(request)
    like = Task(
        id="run_code",
        prompt="",
        packages=await _packages_for(libraries, sandboxes) if libraries else (),
        limits={"memory_mb": request.memory_mb} if request.memory_mb > 0 else {},
    )
    is_plain = not (request.files or request.fetch_files or libraries)
    if request.language == "python" and is_plain and not _NEEDS_A_PROCESS.search(request.code):
        message = _message(request.code, request.stdin or "")
        async with sandboxes.fresh_call(like, _SCRIPT) as call:
            ended = await call_within(call, request.run_timeout, stdin=message)
        # A fork's stack has less room to grow.
        if ended.result.exit_code != SEGMENTATION_FAULT and not call.overstepped(ended.result):
            return _reply(None, CommandRun.of(ended), {})
    async with sandboxes.fresh_sandbox(like) as sandbox:
        return await _run_in(sandbox, request)


def _message(code: str, stdin: str) -> bytes:
    source = code.encode()
    return len(source).to_bytes(4, "little") + source + stdin.encode()


async def _packages_for(libraries: set[str], sandboxes: RouteSandboxes) -> tuple[str, ...]:
    """None for what the image has, since ours would hide the versions that it needs."""
    async with sandboxes.fresh_call(Task(id="run_code", prompt=""), _SCRIPT) as call:
        ended = await call_within(call, PROBE_S, stdin=_message(PROBE, " ".join(libraries)))
    if ended.result.exit_code:
        raise SetupError(f"The sandbox's libraries cannot be listed. {ended.stderr_tail}")
    version, *missing = ended.output.decode().split()
    return packages_with(missing, version)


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
