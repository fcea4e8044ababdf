"""A command in a sandbox, and the account of how it ended."""

import asyncio
import contextlib
import errno
import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import ConfigDict, Field

from envserver.sandbox import frames
from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.channel import Channel
from envserver.sandbox.disk import DiskWatch
from envserver.sandbox.errors import SandboxError, sandbox_os_error
from envserver.sandbox.frames import U32, Origin, Request
from envserver.sandbox.limits import KIB, SandboxLimits
from envserver.sandbox.streams import WINDOW_BYTES, Stream, as_bytes
from envserver_protocol.results import CommandResult

TERMINAL_SIZE = (40, 120)
CANNOT_EXECUTE = 126
KILLED = 137
GRACE_S = 1.0
# What a failed fork prints. No backend-neutral counter says that the limit was reached.
FORK_FAILED = b"Resource temporarily unavailable"
NO_SPACE, TOO_LARGE = b"No space left on device", b"File too large"


class CompletedCommand(CommandResult):
    """A result with the details that verifiers and the journal want. They stay off the wire."""

    model_config = ConfigDict(serialize_by_alias=True)

    kept_stdout: bytes = Field(default=b"", alias="stdout")
    kept_stderr: bytes = Field(default=b"", alias="stderr")
    """Each is its whole stream or, if that passed `max_bytes`, only its start and its end."""
    cut_streams: tuple[str, ...] = ()
    max_bytes: int = 0
    seconds: float = 0.0
    cpu_s: float = 0.0
    peak_memory_bytes: int = 0
    """Of the largest single process."""

    @property
    def stdout(self) -> bytes:
        """All of it. Raises OSError if it passed the limit."""
        return self._whole("stdout", self.kept_stdout)

    @property
    def stderr(self) -> bytes:
        """All of it. Raises OSError if it passed the limit."""
        return self._whole("stderr", self.kept_stderr)

    def abridged(self, size: int) -> "CompletedCommand":
        """For a record, with at most so many bytes of each stream."""
        kept = {"kept_stdout": self.kept_stdout, "kept_stderr": self.kept_stderr}
        cut = {name: _both_ends(data, size // 2) for name, data in kept.items() if len(data) > size}
        if not cut and not self.truncated:
            return self
        return self.model_copy(update={**cut, "text": "", "truncated": True, "cut_streams": ()})

    def _whole(self, stream: str, kept: bytes) -> bytes:
        if stream in self.cut_streams:
            reason = f"A command's output is larger than the limit of {self.max_bytes} bytes"
            raise sandbox_os_error(errno.EFBIG, stream, reason)
        return kept


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    streamed: bool = False
    """Whether standard output waits for `read`, or is kept for the result."""
    tty: bool = False
    origin: Origin = Origin.PROGRAM
    max_bytes: int | None = None
    """Of each stream that is kept whole for the result. By default `limits.output_kb`."""
    timeout_signal: int | None = None


class Process(Stream):
    """A running command. `read` gives its standard output, and `write` feeds its input."""

    def __init__(
        self,
        command: Command,
        channel: Channel,
        handle: SandboxHandle,
        disk: DiskWatch,
        limits: SandboxLimits,
    ) -> None:
        self._handle = handle
        self._disk = disk
        self._limits = limits
        self._started = time.monotonic()
        self._memory_kills_before = handle.memory_kills()
        self._disk_stops_before = disk.stops
        self._timeout_s: float | None = None
        self._short_bytes = 0
        """Input that the guest has not been asked to acknowledge."""
        self._timeout_signal = command.timeout_signal
        self._max_bytes = command.max_bytes or limits.output_kb * KIB
        self._half_kept = -(-min(self._max_bytes, limits.output_kb * KIB) // 2)

        kept = (self._max_bytes - self._half_kept, self._half_kept)
        request = frames.SPAWN_REQUEST.pack(
            disk.max_file_bytes,
            len(command.argv),
            len(command.env),
            *(TERMINAL_SIZE if command.tty else (0, 0)),
            *((WINDOW_BYTES, 0) if command.streamed else kept),
            *kept,
            command.origin,
        )
        variables = (f"{name}={value}" for name, value in command.env.items())
        request += frames.c_strings(command.cwd, *command.argv, *variables)
        allowance = 2 * sum(kept) + WINDOW_BYTES + 2 * frames.MAX_PIPE_BYTES
        if command.origin == Origin.PROGRAM:  # the others cannot write
            disk.watch()
        super().__init__(channel.open(Request.SPAWN, request, command.argv[0], allowance))

    async def write(self, data: bytes | str) -> None:
        """Feed the command, waiting while it is not reading. After its end, bytes are dropped."""
        job, data = self._job, as_bytes(data)
        async with self._writing:
            for start in range(0, len(data), frames.CHUNK_BYTES):
                await job.until(lambda: not job.input_pending or job.is_done())
                if job.is_done():
                    return
                chunk = data[start : start + frames.CHUNK_BYTES]
                self._short_bytes += len(chunk)
                if self._short_bytes <= frames.CHUNK_BYTES:
                    job.send(Request.SHORT_INPUT, chunk)
                else:
                    self._short_bytes = 0
                    job.send_input(chunk)

    def kill(self) -> None:
        """Kill the command and everything that it started, also what left its session."""
        self._job.send(Request.KILL)

    async def wait(self, timeout_s: float | None = None) -> CompletedCommand:
        """Wait for the command itself, not for what it left in the background.

        After `timeout_s` it is killed, and the result says so.
        """
        job = self._job
        try:
            try:
                async with asyncio.timeout(timeout_s):
                    await job.until(job.is_done)
            except TimeoutError:
                self._timeout_s = timeout_s
                await self._signal_timeout()
                self.kill()
                await job.promptly(job.is_done)
        except OSError as error:
            return self._result_of_failed_start(error)
        return await self._result()

    async def stop(self) -> CompletedCommand:
        """Kill it, and give what it has printed, even if the sandbox has gone."""
        job = self._job
        self.kill()
        with contextlib.suppress(OSError, SandboxError):
            await job.promptly(job.is_done)
            return await self._result()
        stdout, stderr = bytes(job.output), bytes(job.error_output)
        return CompletedCommand(
            text=_on_separate_lines([each.decode(errors="replace") for each in (stdout, stderr)]),
            exit_code=KILLED,
            stdout=stdout,
            stderr=stderr,
            seconds=time.monotonic() - self._started,
        )

    async def _signal_timeout(self) -> None:
        if self._timeout_signal is not None:
            self._job.send(Request.KILL, U32.pack(self._timeout_signal))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(GRACE_S):
                    await self._job.until(self._job.is_done)

    def _result_of_failed_start(self, error: OSError) -> CompletedCommand:
        match error.errno:
            case errno.EBADF:
                return CompletedCommand(text="[Closed before it ended.]", exit_code=KILLED)
            case errno.EAGAIN:
                reason = self._process_limit()
            case errno.ENOSPC:
                reason = "No terminal is free."
            case _:
                reason = f"{error.strerror}."
        return CompletedCommand(text=f"[Could not start. {reason}]", exit_code=CANNOT_EXECUTE)

    async def _result(self) -> CompletedCommand:
        job = self._job
        seconds = time.monotonic() - self._started
        (
            cpu_us,
            peak_bytes,
            written_bytes,
            *dropped,
            exit_code,
            killed_for_memory,
            hit_process_limit,
        ) = job.unpack_report(frames.EXIT_REPORT)
        out_of_memory = killed_for_memory or self._handle.memory_kills() > self._memory_kills_before
        # Not every kernel counts what a command writes.
        await self._disk.account(math.inf if TOO_LARGE in job.error_output else written_bytes)

        if self._timeout_s is not None and self._timeout_signal is not None:
            exit_code = KILLED
        stdout, shown = self._kept(job.output, dropped[0])
        stderr, shown_errors = self._kept(job.error_output, dropped[1])
        sections = [shown, shown_errors]
        sections += (
            f"[{note}]" for note in self._notes(exit_code, out_of_memory, hit_process_limit)
        )
        return CompletedCommand(
            text=_on_separate_lines(sections),
            truncated=any(dropped),
            exit_code=exit_code,
            timed_out=self._timeout_s is not None,
            out_of_memory=out_of_memory,
            stdout=stdout,
            stderr=stderr,
            cut_streams=tuple(itertools.compress(("stdout", "stderr"), dropped)),
            max_bytes=self._max_bytes,
            seconds=seconds,
            cpu_s=cpu_us / 1e6,
            peak_memory_bytes=peak_bytes,
        )

    def _kept(self, output: bytearray, dropped: int) -> tuple[bytes, str]:
        """What is kept of a stream, and how that reads."""
        if not dropped:
            return bytes(output), output.decode(errors="replace")
        half = self._half_kept
        kept = _both_ends(output, half)
        left_out = dropped + len(output) - len(kept)
        gap = f"\n[{left_out} bytes left out: the output limit is {self._max_bytes / KIB:g} KiB]\n"
        return kept, (kept[:half] + gap.encode() + kept[half:]).decode(errors="replace")

    def _notes(self, exit_code: int, out_of_memory: bool, hit_process_limit: bool) -> list[str]:
        notes = []
        if out_of_memory:
            notes.append(f"Out of memory: the limit is {self._limits.memory_mb} MiB.")
        errors = self._job.error_output
        was_refused = TOO_LARGE in errors or (
            NO_SPACE in errors and not self._handle.needs_disk_polling
        )
        if was_refused or self._disk.full or self._disk.stops > self._disk_stops_before:
            notes.append(self._disk.explanation)
        if hit_process_limit or FORK_FAILED in errors:
            notes.append(self._process_limit())
        if self._timeout_s is not None:
            notes.append(f"Timed out: the limit is {self._timeout_s:g} s.")
        elif exit_code:
            notes.append(f"Exit code {exit_code}.")
        return notes

    def _process_limit(self) -> str:
        return f"The limit on processes and threads is {self._limits.processes}."


def _both_ends(data: bytes | bytearray, each: int) -> bytes:
    return bytes(data[:each] + data[each:][-each:])


def _on_separate_lines(sections: Sequence[str]) -> str:
    text = ""
    for section in filter(None, sections):
        text += section if not text or text.endswith("\n") else "\n" + section
    return text
