"""A sandbox that starts only when something needs more of it than a few small files."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence

from envserver.sandbox.blank import BlankWorkdir
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.listing import Listing
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.running import RunningSandbox
from envserver.sandbox.sandbox import MAX_READ_BYTES, Sandbox
from envserver.sandbox.streams import Listener, Stream, as_bytes
from envserver.sandbox.usage import IDLE, Usage


class DeferredSandbox(Sandbox):
    """It answers only what plainly succeeds. Every refusal is left to the real one."""

    def __init__(
        self,
        workdir: BlankWorkdir,
        limits: SandboxLimits,
        start: Callable[[], Awaitable[RunningSandbox]],
    ) -> None:
        super().__init__(workdir.login, limits)
        self.running: RunningSandbox | None = None
        self.blank: BlankWorkdir | None = workdir
        """None from the moment that it begins to start, or is closed."""
        self._start = start
        self._starting: asyncio.Task[RunningSandbox] | None = None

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
        sandbox = await self._started()
        return await sandbox.run(
            command,
            stdin=stdin,
            cwd=cwd,
            env=env,
            timeout_s=timeout_s,
            timeout_signal=timeout_signal,
            max_bytes=max_bytes,
        )

    async def spawn(
        self,
        command: str | Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        tty: bool = False,
    ) -> Process:
        return await (await self._started()).spawn(command, cwd=cwd, env=env, tty=tty)

    async def read_file(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        if self.blank and (content := self.blank.read(path, max_bytes)) is not None:
            return content
        return await (await self._started()).read_file(path, max_bytes=max_bytes)

    async def write_file(self, path: str, content: bytes | str) -> None:
        data = as_bytes(content)
        if not (self.blank and self.blank.write(path, data)):
            await (await self._started()).write_file(path, data)

    async def list_files(self, folder: str = ".", *, leave_out: Sequence[str] = ()) -> Listing:
        if self.blank and folder in (".", self.workdir):
            return self.blank.listing(leave_out)
        return await (await self._started()).list_files(folder, leave_out=leave_out)

    async def connect(self, port: int) -> Stream:
        return await (await self._started()).connect(port)

    async def listen(self, port: int) -> Listener:
        return await (await self._started()).listen(port)

    async def usage(self) -> Usage:
        return IDLE if self.blank else await (await self._started()).usage()

    async def kill_all(self) -> None:
        if not self.blank:
            await (await self._started()).kill_all()

    async def close(self) -> None:
        self.blank = None
        if self._starting is not None:
            await asyncio.shield(self._close_once_started(self._starting))

    async def _started(self) -> RunningSandbox:
        if self.running is not None:
            return self.running
        if self._starting is None:
            if self.blank is None:
                raise SandboxError("The sandbox has been closed.")
            self.blank, self._starting = None, asyncio.create_task(self._start_running())
        return await asyncio.shield(self._starting)

    async def _start_running(self) -> RunningSandbox:
        self.running = await self._start()
        self.running._on_command = self._on_command
        return self.running

    async def _close_once_started(self, starting: Awaitable[RunningSandbox]) -> None:
        with contextlib.suppress(SandboxError):
            await starting
        if self.running is not None:
            await self.running.close()
