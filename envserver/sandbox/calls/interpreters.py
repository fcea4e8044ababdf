"""Keeps warm interpreters, each in a sandbox of its own, and lends each to one call at a time."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace

from envserver.sandbox.backend import SandboxSpec
from envserver.sandbox.calls.program import ARCHIVE, PythonProgram, archive_of, command_for
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.frames import Origin
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.running import RunningSandbox
from envserver.sandbox.usage import Usage

IDLE_S = START_S = 120.0
KILLED_BY_FILTER = 128 + 31
_VARIABLES = {"PYTHONHASHSEED": "0"}


class Call:
    """One run of a `PythonProgram`, alone under a sandbox's limits."""

    def __init__(
        self, process: Process, sandbox: RunningSandbox, start_cpu_s: float | None
    ) -> None:
        """`start_cpu_s` is what a new interpreter took to start. A fork has None."""
        self.process = process
        self._sandbox = sandbox
        self._start_cpu_s = start_cpu_s

    async def usage(self) -> Usage:
        """From the start of `main`. The interpreter's own start is not counted."""
        usage = await self._sandbox.usage()
        return replace(usage, cpu_s=usage.cpu_s - self._start_cpu_s) if self._start_cpu_s else usage

    def overstepped(self, result: CompletedCommand) -> bool:
        """Whether it was ended for what a restricted call may not do, such as writing a file."""
        return self._start_cpu_s is None and result.exit_code == KILLED_BY_FILTER


@dataclass(frozen=True)
class _Idle:
    sandbox: RunningSandbox
    since: float


class Interpreters:
    """Different programs never share one, so what has held tests never runs a submission."""

    def __init__(self, start: Callable[[SandboxSpec], Awaitable[RunningSandbox]]) -> None:
        self._start = start
        self._idle: dict[tuple[SandboxSpec, PythonProgram], list[_Idle]] = defaultdict(list)
        self._cannot_warm: set[tuple[SandboxSpec, PythonProgram]] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return sum(map(len, self._idle.values()))

    @contextlib.asynccontextmanager
    async def call(
        self, system: SandboxSpec, program: PythonProgram, *, restricted: bool
    ) -> AsyncIterator[Call]:
        """Raises SandboxError. A Python that is missing shows as the call's exit code."""
        fork = await self._fork(system, program) if restricted else None
        sandbox = fork._sandbox if fork else await self._install(system, program)
        can_go_on = False
        try:
            call = fork or await _run_once(sandbox, program)
            with contextlib.closing(call.process):
                yield call
            can_go_on = fork is not None
        finally:
            if can_go_on:
                self._idle[system, program].append(_Idle(sandbox, time.monotonic()))
            else:
                self._close_soon(sandbox)

    def shrink(self, idle_s: float = IDLE_S) -> None:
        """Call it now and then."""
        for idle in self._idle.values():
            while idle and idle[0].since + idle_s <= time.monotonic():
                self._close_soon(idle.pop(0).sandbox)

    async def close(self) -> None:
        self.shrink(0)
        await asyncio.gather(*self._closing, return_exceptions=True)

    async def _fork(self, system: SandboxSpec, program: PythonProgram) -> Call | None:
        """None where the image's Python cannot be a warm parent, as when it has no `ctypes`."""
        idle = self._idle[system, program]
        while (system, program) not in self._cannot_warm:
            is_new = not idle
            sandbox = await self._install(system, program) if is_new else idle.pop().sandbox
            try:
                if is_new and not await _warm_up(sandbox, program):
                    self._cannot_warm.add((system, program))
                elif process := await _ask_for_fork(sandbox):
                    return Call(process, sandbox, None)
            except BaseException as error:
                if is_new or not isinstance(error, SandboxError):
                    self._close_soon(sandbox)
                    raise
            self._close_soon(sandbox)
            if is_new:
                break
        return None

    async def _install(self, system: SandboxSpec, program: PythonProgram) -> RunningSandbox:
        sandbox = await self._start(system)
        try:
            await sandbox.write_file(ARCHIVE, archive_of(program.package))
        except BaseException as error:
            self._close_soon(sandbox)
            if isinstance(error, OSError):
                raise SandboxError(f"Could not install a call's program: {error}.") from error
            raise
        return sandbox

    def _close_soon(self, sandbox: RunningSandbox) -> None:
        closing = asyncio.create_task(sandbox.close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)


async def _ask_for_fork(sandbox: RunningSandbox) -> Process | None:
    """None if the warm parent has died. The guest first kills the last call's fork."""
    process = sandbox._start(["call"], streamed=True, origin=Origin.FORK)
    try:
        await process._job.promptly(lambda: process._job.ready)
    except OSError:
        return None
    return process


async def _run_once(sandbox: RunningSandbox, program: PythonProgram) -> Call:
    variables = _VARIABLES | {"ENVSERVER_COUNT_CHILDREN": "1"}
    process = sandbox._start(command_for(program, "run_once"), env=variables, streamed=True)
    is_ready = await _is_ready(process)
    call = Call(process, sandbox, (await sandbox.usage()).cpu_s)
    if is_ready:
        await process.write(b"\n")
    return call


async def _warm_up(sandbox: RunningSandbox, program: PythonProgram) -> bool:
    command = command_for(program, "serve")
    return await _is_ready(
        sandbox._start(command, env=_VARIABLES, streamed=True, origin=Origin.WARM_PARENT)
    )


async def _is_ready(interpreter: Process) -> bool:
    try:
        async with asyncio.timeout(START_S):
            return await interpreter.read() == b"ready"
    except OSError:  # a timeout too
        interpreter.kill()
        return False
