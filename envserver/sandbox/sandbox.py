"""The one interface to a sandbox, whichever backend has it."""

import asyncio
import contextlib
import errno
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Self

from envserver.sandbox import frames
from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.connection import GuestConnection
from envserver.sandbox.errors import SandboxError, sandbox_os_error
from envserver.sandbox.frames import U32, Request
from envserver.sandbox.images.image import Login
from envserver.sandbox.limits import KIB, MIB, SandboxLimits
from envserver.sandbox.listing import Listing, list_files
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.serving import Answer, serving_http
from envserver.sandbox.streams import Listener, Stream, as_bytes, connect, listen
from envserver.sandbox.usage import IDLE, Usage, kill_all, measure_usage

MAX_READ_BYTES = 64 * MIB
MAX_OUTPUT_BYTES = 16 * MIB


class Sandbox:
    """A disposable Linux system. Its methods may be called concurrently.

    Relative paths start at `workdir`. A command that fails, or does not exist, is a result. A
    problem with a file or a port raises the built-in `OSError` for it. Any method raises
    `SandboxError` once the sandbox has gone; let that pass, and the episode is scored rightly.
    """

    def __init__(self, login: Callable[[], Login], limits: SandboxLimits) -> None:
        """Use `Sandbox.started` or `Sandbox.lazy`."""
        self._login = login
        self.limits = limits
        """Those that hold for this sandbox, with what its task requested."""
        self.on_command: Callable[[CompletedCommand], None] | None = None
        """For the journal. It sees the result of each `run`."""
        self.connection: GuestConnection | None = None
        """For the server. None until the sandbox has started."""
        self._blank: BlankWorkdir | None = None
        """Stands for the files until the sandbox begins to start, or is closed."""
        self._launch: Callable[[], Awaitable[GuestConnection]] | None = None
        self._starting: asyncio.Task[GuestConnection] | None = None

    @classmethod
    def started(cls, connection: GuestConnection) -> Self:
        sandbox = cls(lambda: connection.handle.login, connection.limits)
        sandbox.connection = connection
        return sandbox

    @classmethod
    def lazy(
        cls,
        blank: BlankWorkdir,
        limits: SandboxLimits,
        launch: Callable[[], Awaitable[GuestConnection]],
    ) -> Self:
        """One that calls `launch` only when something needs more than a few small files.

        Until then it answers only what plainly succeeds, so every error comes from the guest.
        """
        sandbox = cls(blank.login, limits)
        sandbox._blank, sandbox._launch = blank, launch
        return sandbox

    @property
    def workdir(self) -> str:
        """The absolute path at which commands start."""
        return self._login().workdir

    @property
    def shell(self) -> str:
        """`bash`, or `sh` in an image that has no bash."""
        return self._login().shell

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
        """Run a line in `shell`, or a program with its arguments, and wait for it.

        `timeout_s` defaults to `limits.command_s`; then the whole process tree is killed.
        With `timeout_signal`, the command itself gets that signal and a second to end first.
        Otherwise what the command leaves in the background lives on.

        Each stream comes whole up to `max_bytes`: by default 16 MiB, or `limits.output_kb` if that
        is more. Past that, `text` marks the gap, and reading `stdout` or `stderr` raises OSError.
        """
        if max_bytes is None:
            max_bytes = max(MAX_OUTPUT_BYTES, self.limits.output_kb * KIB)
        elif not 0 < max_bytes <= frames.MAX_U32:
            raise ValueError(f"max_bytes is a number from 1 to {frames.MAX_U32}, not {max_bytes}.")
        stdin = as_bytes(stdin)
        guest = await self.ensure_started()
        process = guest.spawn(command, cwd, env, max_bytes=max_bytes, timeout_signal=timeout_signal)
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
        if self.on_command is not None:
            self.on_command(result.abridged(self.limits.output_kb * KIB))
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
        return (await self.ensure_started()).spawn(command, cwd, env, streamed=True, tty=tty)

    async def read_file(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        """Read a regular file. A larger one than `max_bytes` raises OSError."""
        if self._blank and (content := self._blank.read(path, max_bytes)) is not None:
            return content
        guest = await self.ensure_started()
        max_bytes = min(max_bytes, frames.MAX_U32 - 1)
        request = U32.pack(max_bytes + 1) + frames.c_strings(self._absolute(path))
        with guest.channel.open(Request.READ, request, path, max_bytes + 1) as job:
            await job.promptly(lambda: job.is_done() or len(job.output) > max_bytes)
        if len(job.output) > max_bytes:
            reason = f"File is larger than the limit of {max_bytes} bytes"
            raise sandbox_os_error(errno.EFBIG, path, reason)
        return bytes(job.output)

    async def write_file(self, path: str, content: bytes | str) -> None:
        """Create or replace a regular file, and make the folders above it. Text becomes UTF-8."""
        data = as_bytes(content)
        if self._blank and self._blank.write(path, data):
            return
        guest = await self.ensure_started()
        if len(data) > guest.disk.max_file_bytes:
            raise sandbox_os_error(errno.ENOSPC, path, guest.disk.explanation)
        with guest.channel.open(Request.WRITE, frames.c_strings(self._absolute(path)), path) as job:
            # Each chunk is acknowledged, so an empty file sends an empty one.
            for start in range(0, len(data) or 1, frames.CHUNK_BYTES):
                job.send_input(data[start : start + frames.CHUNK_BYTES])
                guest.actions += 1
                await job.promptly(lambda: not job.input_pending)
        await guest.disk.account(len(data))

    async def list_files(self, folder: str = ".", *, leave_out: Sequence[str] = ()) -> Listing:
        """List up to about 20,000 files at any depth, except in folders named in `leave_out`.

        Those nearest the top come first, and there those whose names are unlike the others.
        """
        if self._blank and (folder == "." or folder == self.workdir):
            return self._blank.listing(leave_out)
        guest = await self.ensure_started()
        return await list_files(guest.channel, self._absolute(folder), leave_out)

    async def connect(self, port: int) -> Stream:
        """Connect to a TCP port on the sandbox's own loopback."""
        return await connect((await self.ensure_started()).channel, port)

    async def listen(self, port: int) -> Listener:
        """Answer a TCP port on the sandbox's own loopback from the host."""
        return await listen((await self.ensure_started()).channel, port)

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
        return IDLE if self._blank else await measure_usage((await self.ensure_started()).channel)

    async def kill_all(self) -> None:
        """Kill every process, and wait until they are gone. Files stay."""
        if not self._blank:
            await kill_all((await self.ensure_started()).channel)

    async def close(self) -> None:
        """End all processes and delete all files. That goes on even if the caller is cancelled."""
        self._blank = self._launch = None
        if self.connection is not None:
            await self.connection.close()
        elif self._starting is not None:
            await asyncio.shield(_close_once_started(self._starting))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # The rest is for the server, and not for environments.

    @property
    def restored_memory(self) -> bool:
        """Whether it came from a snapshot of memory, so that its processes run already."""
        return self.connection is not None and self.connection.handle.restored_memory

    @property
    def activity(self) -> object:
        """While this stays equal, and no process runs, nothing in the sandbox changes."""
        if self.connection is not None:
            return self.connection.actions, self.connection.channel.failure
        return self._blank.writes if self._blank else object()

    async def disk_bytes(self) -> float:
        """What it has written, or infinity if it has ever passed its limit."""
        if self.connection is None:
            return 0
        used_bytes = await self.connection.disk.used_bytes()
        return 0 if self.connection.is_closed else used_bytes  # its files have gone

    async def ensure_started(self) -> GuestConnection:
        """One start serves all who wait, and goes on if they are cancelled."""
        if self.connection is not None:
            return self.connection
        if self._starting is None:
            if self._launch is None:
                raise SandboxError("The sandbox has been closed.")
            self._blank, self._starting = None, asyncio.create_task(self._start(self._launch))
        return await asyncio.shield(self._starting)

    async def _start(self, launch: Callable[[], Awaitable[GuestConnection]]) -> GuestConnection:
        self.connection = connection = await launch()
        self._login = lambda: connection.handle.login
        return connection

    def _absolute(self, path: str) -> str:
        return posixpath.join(self.workdir, path)


async def _close_once_started(starting: Awaitable[GuestConnection]) -> None:
    try:
        connection = await starting
    except SandboxError:  # a start that fails removes what it made
        return
    await connection.close()


async def _feed(process: Process, stdin: bytes) -> None:
    with contextlib.suppress(OSError, SandboxError):  # waiting for the process reports these
        await process.write(stdin)
        process.end_input()
