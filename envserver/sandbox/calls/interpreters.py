"""Keeps warm interpreters, each in a sandbox of its own, and lends each to one call at a time."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace

from envserver.sandbox.backend import SandboxSpec
from envserver.sandbox.calls.program import ARCHIVE, DATA, PythonProgram, archive_of, command_for
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.frames import Origin
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.sandbox import Sandbox
from envserver.sandbox.usage import Usage

IDLE_S = START_S = 120.0
KILLED_BY_FILTER = 128 + 31
_VARIABLES = {"PYTHONHASHSEED": "0"}


class Call:
    """One run of a `PythonProgram`, alone under a sandbox's limits."""

    def __init__(self, process: Process, sandbox: Sandbox, start_cpu_s: float | None) -> None:
        """`start_cpu_s` is what a new interpreter took to start. A fork has None."""
        self.process = process
        self.limits = sandbox.limits
        self._sandbox = sandbox
        self._start_cpu_s = start_cpu_s
        self._is_kept = False
        self.is_shared = False
        """Whether it has ever been kept, so that its usage is not one caller's alone."""

    @property
    def is_restricted(self) -> bool:
        """False also where a restricted call was asked for, but the image's Python has none."""
        return self._start_cpu_s is None

    async def usage(self) -> Usage:
        """From the start of `main`. The interpreter's own start is not counted."""
        usage = await self._sandbox.usage()
        return replace(usage, cpu_s=usage.cpu_s - self._start_cpu_s) if self._start_cpu_s else usage

    def keep(self) -> None:
        """Lets the program's next call go on in this process, which saves a large library's fork
        tens of milliseconds. Keep only one that has been given nothing that could change it.
        """
        self._is_kept = self.is_shared = self.is_restricted

    def overstepped(self, result: CompletedCommand) -> bool:
        """Whether it was ended for what a restricted call may not do, such as writing a file."""
        return self.is_restricted and result.exit_code == KILLED_BY_FILTER


@dataclass(frozen=True)
class _Idle:
    sandbox: Sandbox
    since: float
    kept: Call | None = None


class Interpreters:
    """Different programs never share one, so what has held tests never runs a submission."""

    def __init__(self, start: Callable[[SandboxSpec], Awaitable[Sandbox]]) -> None:
        self._start = start
        self._idle: dict[tuple[SandboxSpec, PythonProgram], list[_Idle]] = defaultdict(list)
        self._cannot_warm: set[tuple[SandboxSpec, PythonProgram]] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return sum(map(len, self._idle.values()))

    @contextlib.asynccontextmanager
    async def call(
        self, spec: SandboxSpec, program: PythonProgram, *, restricted: bool
    ) -> AsyncIterator[Call]:
        """Raises SandboxError. A Python that is missing shows as the call's exit code."""
        fork = await self._fork(spec, program) if restricted else None
        sandbox = fork._sandbox if fork else await self._install(spec, program)
        is_reusable, kept = False, None
        try:
            call = fork or await _run_once(sandbox, program)
            try:
                yield call
                kept = call if call._is_kept else None
            finally:
                if kept is None:
                    call.process.close()
            is_reusable = fork is not None
        finally:
            if is_reusable:
                self._idle[spec, program].append(_Idle(sandbox, time.monotonic(), kept))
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

    async def _fork(self, spec: SandboxSpec, program: PythonProgram) -> Call | None:
        """None where the image's Python cannot be a warm parent, as when it has no `ctypes`."""
        idle = self._idle[spec, program]
        while idle and (kept := idle[-1].kept):
            idle.pop()
            if (guest := kept._sandbox.connection) and not guest.channel.failure:
                kept._is_kept = False
                return kept
            self._close_soon(kept._sandbox)
        while (spec, program) not in self._cannot_warm:
            is_new = not idle
            sandbox = await self._install(spec, program) if is_new else idle.pop().sandbox
            try:
                if is_new and not await _warm_up(sandbox, program):
                    self._cannot_warm.add((spec, program))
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

    async def _install(self, spec: SandboxSpec, program: PythonProgram) -> Sandbox:
        sandbox = await self._start(spec)
        try:
            await sandbox.write_file(ARCHIVE, archive_of(program.package))
            if program.data:
                await sandbox.write_file(DATA, program.data)
        except BaseException as error:
            self._close_soon(sandbox)
            if isinstance(error, OSError):
                raise SandboxError(f"Could not install a call's program: {error}.") from error
            raise
        return sandbox

    def _close_soon(self, sandbox: Sandbox) -> None:
        closing = asyncio.create_task(sandbox.close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)


async def _ask_for_fork(sandbox: Sandbox) -> Process | None:
    """None if the warm parent has died. The guest first kills the last call's fork."""
    guest = await sandbox.ensure_started()
    process = guest.spawn(["call"], streamed=True, origin=Origin.FORK)
    try:
        await process._job.promptly(lambda: process._job.ready)
    except OSError:
        return None
    return process


async def _run_once(sandbox: Sandbox, program: PythonProgram) -> Call:
    variables = _VARIABLES | {"ENVSERVER_COUNT_CHILDREN": "1"}
    process = await sandbox.spawn(command_for(program, "run_once"), env=variables)
    is_ready = await _is_ready(process)
    call = Call(process, sandbox, (await sandbox.usage()).cpu_s)
    if is_ready:
        await process.write(b"\n")
    return call


async def _warm_up(sandbox: Sandbox, program: PythonProgram) -> bool:
    guest, command = await sandbox.ensure_started(), command_for(program, "serve")
    return await _is_ready(
        guest.spawn(command, env=_VARIABLES, streamed=True, origin=Origin.WARM_PARENT)
    )


async def _is_ready(interpreter: Process) -> bool:
    try:
        async with asyncio.timeout(START_S):
            return await interpreter.read() == b"ready"
    except OSError:  # a timeout too
        interpreter.kill()
        return False
