"""Runs a command under a time limit that does not depend on how busy the host is."""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envserver import Call, CompletedCommand, Process, Sandbox

POLLS, QUICKEST_POLL_S, SLOWEST_POLL_S = 50, 0.05, 1.0
# A large input or output on its way is progress. A trickle is not.
PROGRESS_BYTES = 64 * 1024
MAX_OUTPUT_BYTES = 16 * 1024 * 1024
ERRORS_KEPT_BYTES = 32 * 1024


@dataclass(frozen=True)
class TimedRun:
    result: CompletedCommand
    output: bytes
    """Standard output."""
    timed_out: bool
    """Whether it passed the time limit. `result.timed_out` does not tell."""
    output_exceeded: bool
    """Whether it was stopped for writing too much."""

    @property
    def stderr_tail(self) -> str:
        """The end of standard error, where a traceback is."""
        return self.result.kept_stderr[-ERRORS_KEPT_BYTES:].decode(errors="replace")


def backstop_s(limit_s: float) -> float:
    """The most that `run_within` can take on the wall clock. Add these up for `grading_s`."""
    return 20 + limit_s + min(20 * limit_s, 600)


async def run_within(
    sandbox: Sandbox,
    command: str | Sequence[str],
    limit_s: float,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: str = ".",
    max_bytes: int = MAX_OUTPUT_BYTES,
) -> TimedRun:
    """The sandbox's CPU time counts, and the time in which nothing there wants a CPU."""
    clock = _Clock(sandbox, limit_s, (await sandbox.usage()).cpu_s)
    process = await sandbox.spawn(command, env=env, cwd=cwd)
    return await _finish(process, clock, stdin, max_bytes)


async def call_within(
    call: Call, limit_s: float, *, stdin: bytes = b"", max_bytes: int = MAX_OUTPUT_BYTES
) -> TimedRun:
    """As `run_within`, for a function call that has just been started."""
    return await _finish(call.process, _Clock(call, limit_s, 0), stdin, max_bytes)


async def _finish(process: Process, clock: "_Clock", stdin: bytes, max_bytes: int) -> TimedRun:
    pipes = _Pipes(process, max_bytes)
    feeding, reading = asyncio.create_task(pipes.feed(stdin)), asyncio.create_task(pipes.read())
    try:
        timed_out = False
        while not timed_out and not (await asyncio.wait([reading], timeout=clock.poll_s))[0]:
            timed_out = await clock.has_run_out(pipes.moved_bytes // PROGRESS_BYTES)
        if timed_out or pipes.output_exceeded:
            process.kill()
        result = await process.wait(clock.limits.frozen_s)
    finally:
        feeding.cancel()
        reading.cancel()
        process.close()
        await asyncio.gather(feeding, reading, return_exceptions=True)
    timed_out |= result.cpu_s > clock.limit_s * max(clock.limits.cpus, 1)
    return TimedRun(result, bytes(pipes.output), timed_out, pipes.output_exceeded)


class _Pipes:
    def __init__(self, process: Process, max_bytes: int) -> None:
        self.output = bytearray()
        self.moved_bytes = 0
        self._process = process
        self._max_bytes = max_bytes

    @property
    def output_exceeded(self) -> bool:
        return len(self.output) > self._max_bytes

    async def feed(self, data: bytes) -> None:
        for start in range(0, len(data), PROGRESS_BYTES):
            await self._process.write(data[start : start + PROGRESS_BYTES])
            self.moved_bytes += PROGRESS_BYTES
        self._process.end_input()

    async def read(self) -> None:
        """Until the command ends."""
        with contextlib.suppress(OSError):  # one that could not start says so when waited for
            while not self.output_exceeded and (data := await self._process.read()):
                self.output += data
                self.moved_bytes += len(data)


class _Clock:
    def __init__(self, sandbox: Sandbox | Call, limit_s: float, cpu_s: float) -> None:
        self.limits = sandbox.limits
        self.limit_s = limit_s
        self.poll_s = min(max(limit_s / POLLS, QUICKEST_POLL_S), SLOWEST_POLL_S)
        self._sandbox = sandbox
        self._left_s = limit_s
        self._deadline = time.monotonic() + backstop_s(limit_s)
        self._cpu_s = cpu_s
        self._idle_at: int | None = None

    async def has_run_out(self, progress: int) -> bool:
        usage = await self._sandbox.usage()
        # By steps, since the kernel forgets the time of children whose parent ignores SIGCHLD.
        spent_s = max(usage.cpu_s - self._cpu_s, 0) / max(self.limits.cpus, 1)
        is_stalled = not usage.runnable and progress == self._idle_at
        self._left_s -= max(spent_s, self.poll_s if is_stalled else 0)
        self._cpu_s, self._idle_at = usage.cpu_s, None if usage.runnable else progress
        return self._left_s < 0 or time.monotonic() > self._deadline
