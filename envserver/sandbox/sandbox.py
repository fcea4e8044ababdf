"""The one interface to a sandbox, whichever backend started it."""

import asyncio
import contextlib
import errno
import posixpath
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Self

from envserver.sandbox import frames
from envserver.sandbox.backend import Box
from envserver.sandbox.channel import Channel
from envserver.sandbox.disk import DiskWatch
from envserver.sandbox.errors import SandboxBrokenError, SandboxError, refusal
from envserver.sandbox.frames import U32, Origin, Request
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.listing import Listing, list_files
from envserver.sandbox.process import Command, CompletedCommand, Process
from envserver.sandbox.serving import Answer, serving_http
from envserver.sandbox.streams import WINDOW_BYTES, Listener, Stream, connected
from envserver.sandbox.usage import Usage, kill_all, measure_usage


class Sandbox:
    """A disposable Linux system. Its methods may be called concurrently.

    Relative paths start at `workdir`. A command that fails, or does not exist, is a result. A
    problem with a file or a port raises the built-in `OSError` for it. Any method raises
    `SandboxError` once the sandbox has gone; let that pass, and the episode is scored rightly.
    """

    def __init__(self, box: Box, limits: SandboxLimits) -> None:
        self.workdir = box.login.workdir
        self.shell = box.login.shell
        """`bash`, or `sh` in an image that has no bash."""
        self.limits = limits
        self._box = box
        self._channel = Channel(self._explain_loss, box.unwrap, limits.frozen_s)
        self._disk = DiskWatch(self._channel, box, limits.disk_mb)
        self._on_command: Callable[[CompletedCommand], None] | None = None
        self._variables = dict(box.login.variables)
        self._proxy: asyncio.Task[None] | None = None
        self._removal: asyncio.Task[None] | None = None

    async def run(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes = b"",
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> CompletedCommand:
        """Run a line in `shell`, or a program with its arguments, and wait for it.

        `timeout_s` defaults to `limits.command_s`; then the whole process tree is killed.
        Otherwise what the command leaves in the background lives on. Of each stream, the first
        and last half of `limits.output_kb` are kept.
        """
        process = self._start(command, cwd, env)
        feeding = asyncio.create_task(_feed(process, stdin))
        try:
            result = await process.wait(self.limits.command_s if timeout_s is None else timeout_s)
        finally:
            feeding.cancel()
            process.close()
        if self._on_command is not None:
            self._on_command(result)
        return result

    async def spawn(
        self,
        command: str | Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        tty: bool = False,
    ) -> Process:
        """Start a command to talk to, with no time limit. Closing the process kills it."""
        return self._start(command, cwd, env, streamed=True, tty=tty)

    async def read_file(self, path: str, *, max_bytes: int = 64 * MIB) -> bytes:
        """Read a regular file. A larger one than `max_bytes` raises OSError."""
        max_bytes = min(max_bytes, frames.MAX_U32 - 1)
        request = U32.pack(max_bytes + 1) + frames.c_strings(self._absolute(path))
        with self._channel.open(Request.READ, request, path, max_bytes + 1) as job:
            await job.promptly(lambda: job.is_done() or len(job.output) > max_bytes)
        if len(job.output) > max_bytes:
            raise refusal(errno.EFBIG, path, f"File is larger than the limit of {max_bytes} bytes")
        return bytes(job.output)

    async def write_file(self, path: str, content: bytes | str) -> None:
        """Create or replace a regular file, and make the folders above it. Text becomes UTF-8."""
        data = content.encode() if isinstance(content, str) else content
        if len(data) > self._disk.max_file_bytes:
            raise refusal(errno.ENOSPC, path, self._disk.explanation)
        with self._channel.open(Request.WRITE, frames.c_strings(self._absolute(path)), path) as job:
            # Each chunk is acknowledged, so an empty file sends an empty one.
            for start in range(0, len(data) or 1, frames.CHUNK_BYTES):
                job.send_input(data[start : start + frames.CHUNK_BYTES])
                await job.promptly(lambda: not job.input_pending)
        await self._disk.account(len(data))

    async def list_files(self, folder: str = ".", *, leave_out: Sequence[str] = ()) -> Listing:
        """List up to about 10,000 files at any depth, except in folders named in `leave_out`."""
        return await list_files(self._channel, self._absolute(folder), leave_out)

    async def connect(self, port: int) -> Stream:
        """Connect to a TCP port on the sandbox's own loopback."""
        request = U32.pack(WINDOW_BYTES) + _packed_port(port)
        job = self._channel.open(Request.CONNECT, request, f"port {port}", WINDOW_BYTES)
        return await connected(job)

    async def listen(self, port: int) -> Listener:
        """Answer a TCP port on the sandbox's own loopback from the host."""
        job = self._channel.open(Request.LISTEN, _packed_port(port), f"port {port}")
        await connected(job, promptly=True)
        return Listener(self._channel, job)

    @contextlib.asynccontextmanager
    async def serve_http(
        self, port: int, answer: Answer, *, max_bytes: int = MIB
    ) -> AsyncIterator[None]:
        """Like `listen`, for HTTP. `answer` turns each `httpx.Request` into an `httpx.Response`.

        A request with a larger body than `max_bytes` loses its connection.
        """
        async with serving_http(await self.listen(port), answer, max_bytes):
            yield

    async def usage(self) -> Usage:
        return await measure_usage(self._channel)

    async def kill_all(self) -> None:
        """Kill every process, and wait until they are gone. Files stay."""
        await kill_all(self._channel)

    async def close(self) -> None:
        """End all processes and delete all files. That goes on even if the caller is cancelled."""
        if self._removal is None:
            self._disk.stop()
            if self._proxy is not None:
                self._proxy.cancel()
            self._channel.fail(SandboxError("The sandbox has been closed."))
            self._removal = asyncio.create_task(self._box.remove())
        await asyncio.shield(self._removal)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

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
    ) -> Process:
        argv = [self.shell, "-c", command] if isinstance(command, str) else command
        if not argv:
            raise ValueError("A command needs at least the name of a program.")
        variables = {**self._variables, **(env or {})}
        described = Command(argv, self._absolute(cwd), variables, streamed, tty, origin)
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
