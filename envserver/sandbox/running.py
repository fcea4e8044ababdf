"""A sandbox that a backend has started. All that it does goes through its guest."""

import asyncio
import contextlib
import errno
import posixpath
from collections.abc import Mapping, Sequence

from envserver.sandbox import frames
from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.channel import Channel
from envserver.sandbox.disk import DiskWatch
from envserver.sandbox.errors import SandboxBrokenError, SandboxError, refusal
from envserver.sandbox.frames import U32, Origin, Request
from envserver.sandbox.limits import KIB, SandboxLimits
from envserver.sandbox.listing import Listing, list_files
from envserver.sandbox.process import Command, CompletedCommand, Process
from envserver.sandbox.sandbox import MAX_OUTPUT_BYTES, MAX_READ_BYTES, Sandbox
from envserver.sandbox.streams import WINDOW_BYTES, Listener, Stream, as_bytes, connected
from envserver.sandbox.usage import Usage, kill_all, measure_usage


class RunningSandbox(Sandbox):
    def __init__(self, box: SandboxHandle, limits: SandboxLimits) -> None:
        super().__init__(box.login, limits)
        self._box = box
        self._channel = Channel(self._explain_loss, box.unwrap, limits.frozen_s)
        self._disk = DiskWatch(self._channel, box, limits.disk_mb)
        self._actions = 0
        """Rises with whatever could change its files or start a process."""
        self._variables = dict(box.login.variables)
        self._proxy: asyncio.Task[None] | None = None
        self._removal: asyncio.Task[None] | None = None

    async def run(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | str = b"",
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
        timeout_signal: int | None = None,
        max_bytes: int | None = None,
    ) -> CompletedCommand:
        if max_bytes is None:
            max_bytes = max(MAX_OUTPUT_BYTES, self.limits.output_kb * KIB)
        elif not 0 < max_bytes <= frames.MAX_U32:
            raise ValueError(f"max_bytes is a number from 1 to {frames.MAX_U32}, not {max_bytes}.")
        stdin = as_bytes(stdin)
        process = self._start(command, cwd, env, max_bytes=max_bytes, timeout_signal=timeout_signal)
        feeding = None
        try:
            if len(stdin) > frames.CHUNK_BYTES:
                feeding = asyncio.create_task(_feed(process, stdin))
            else:  # one chunk never waits, and so travels with the request
                await _feed(process, stdin)
            result = await process.wait(self.limits.command_s if timeout_s is None else timeout_s)
        finally:
            if feeding is not None:
                feeding.cancel()
            process.close()
        if self._on_command is not None:
            self._on_command(result.abridged(self.limits.output_kb * KIB))
        return result

    async def spawn(
        self,
        command: str | Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        tty: bool = False,
    ) -> Process:
        return self._start(command, cwd, env, streamed=True, tty=tty)

    async def read_file(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        max_bytes = min(max_bytes, frames.MAX_U32 - 1)
        request = U32.pack(max_bytes + 1) + frames.c_strings(self._absolute(path))
        with self._channel.open(Request.READ, request, path, max_bytes + 1) as job:
            await job.promptly(lambda: job.is_done() or len(job.output) > max_bytes)
        if len(job.output) > max_bytes:
            raise refusal(errno.EFBIG, path, f"File is larger than the limit of {max_bytes} bytes")
        return bytes(job.output)

    async def write_file(self, path: str, content: bytes | str) -> None:
        data = as_bytes(content)
        if len(data) > self._disk.max_file_bytes:
            raise refusal(errno.ENOSPC, path, self._disk.explanation)
        with self._channel.open(Request.WRITE, frames.c_strings(self._absolute(path)), path) as job:
            # Each chunk is acknowledged, so an empty file sends an empty one.
            for start in range(0, len(data) or 1, frames.CHUNK_BYTES):
                job.send_input(data[start : start + frames.CHUNK_BYTES])
                self._actions += 1
                await job.promptly(lambda: not job.input_pending)
        await self._disk.account(len(data))

    async def list_files(self, folder: str = ".", *, leave_out: Sequence[str] = ()) -> Listing:
        return await list_files(self._channel, self._absolute(folder), leave_out)

    async def connect(self, port: int) -> Stream:
        request = U32.pack(WINDOW_BYTES) + _packed_port(port)
        job = self._channel.open(Request.CONNECT, request, f"port {port}", WINDOW_BYTES)
        return await connected(job)

    async def listen(self, port: int) -> Listener:
        job = self._channel.open(Request.LISTEN, _packed_port(port), f"port {port}")
        await connected(job, promptly=True)
        return Listener(self._channel, job)

    async def usage(self) -> Usage:
        return await measure_usage(self._channel)

    async def kill_all(self) -> None:
        await kill_all(self._channel)

    async def close(self) -> None:
        if self._removal is None:
            self._disk.stop()
            if self._proxy is not None:
                self._proxy.cancel()
            self._channel.fail(SandboxError("The sandbox has been closed."))
            self._removal = asyncio.create_task(self._box.remove())
        await asyncio.shield(self._removal)

    def _absolute(self, path: str) -> str:
        return posixpath.join(self.workdir, path)

    def _start(
        self,
        command: str | Sequence[str],
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        *,
        streamed: bool = False,
        tty: bool = False,
        origin: Origin = Origin.PROGRAM,
        max_bytes: int | None = None,
        timeout_signal: int | None = None,
    ) -> Process:
        argv = [self.shell, "-c", command] if isinstance(command, str) else command
        if not argv:
            raise ValueError("A command needs at least the name of a program.")
        self._actions += 1
        variables = {**self._variables, **(env or {})}
        described = Command(
            argv, self._absolute(cwd), variables, streamed, tty, origin, max_bytes, timeout_signal
        )
        return Process(described, self._channel, self._box, self._disk, self.limits)

    def _explain_loss(self) -> SandboxError:
        if self._box.died_of_memory():
            return SandboxBrokenError(
                f"The sandbox died of its memory limit of {self.limits.memory_mb} MiB."
            )
        if self._box.died_from_inside():
            return SandboxBrokenError("The sandbox crashed, or was shut down from inside.")
        return SandboxError("The sandbox was ended from outside.")


def _packed_port(port: int) -> bytes:
    if not 0 < port < 2**16:
        raise refusal(errno.EINVAL, f"port {port}", "A port is a number from 1 to 65535")
    return U32.pack(port)


async def _feed(process: Process, stdin: bytes) -> None:
    with contextlib.suppress(OSError, SandboxError):  # waiting for the process reports these
        await process.write(stdin)
        process.end_input()
