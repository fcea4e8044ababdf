"""The one interface to a sandbox, whichever backend has it."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Self

from envserver.sandbox.images.image import Login
from envserver.sandbox.limits import MIB, SandboxLimits
from envserver.sandbox.listing import Listing
from envserver.sandbox.process import CompletedCommand, Process
from envserver.sandbox.serving import Answer, serving_http
from envserver.sandbox.streams import Listener, Stream
from envserver.sandbox.usage import Usage

MAX_READ_BYTES = 64 * MIB
MAX_OUTPUT_BYTES = 16 * MIB


class Sandbox(ABC):
    """A disposable Linux system. Its methods may be called concurrently.

    Relative paths start at `workdir`. A command that fails, or does not exist, is a result. A
    problem with a file or a port raises the built-in `OSError` for it. Any method raises
    `SandboxError` once the sandbox has gone; let that pass, and the episode is scored rightly.
    """

    def __init__(self, login: Login, limits: SandboxLimits) -> None:
        self.workdir = login.workdir
        self.shell = login.shell
        """`bash`, or `sh` in an image that has no bash."""
        self.limits = limits
        self._on_command: Callable[[CompletedCommand], None] | None = None

    @abstractmethod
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

    @abstractmethod
    async def spawn(
        self,
        command: str | Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        tty: bool = False,
    ) -> Process:
        """Start a command to talk to, with no time limit. Closing the process kills it."""

    @abstractmethod
    async def read_file(self, path: str, *, max_bytes: int = MAX_READ_BYTES) -> bytes:
        """Read a regular file. A larger one than `max_bytes` raises OSError."""

    @abstractmethod
    async def write_file(self, path: str, content: bytes | str) -> None:
        """Create or replace a regular file, and make the folders above it. Text becomes UTF-8."""

    @abstractmethod
    async def list_files(self, folder: str = ".", *, leave_out: Sequence[str] = ()) -> Listing:
        """List up to about 20,000 files at any depth, except in folders named in `leave_out`.

        Those nearest the top come first, and there those whose names are unlike the others.
        """

    @abstractmethod
    async def connect(self, port: int) -> Stream:
        """Connect to a TCP port on the sandbox's own loopback."""

    @abstractmethod
    async def listen(self, port: int) -> Listener:
        """Answer a TCP port on the sandbox's own loopback from the host."""

    @contextlib.asynccontextmanager
    async def serve_http(
        self, port: int, answer: Answer, *, max_bytes: int = MIB
    ) -> AsyncIterator[None]:
        """Like `listen`, for HTTP. `answer` turns each `httpx.Request` into an `httpx.Response`.

        A request with a larger body than `max_bytes` loses its connection.
        """
        async with serving_http(await self.listen(port), answer, max_bytes):
            yield

    @abstractmethod
    async def usage(self) -> Usage: ...

    @abstractmethod
    async def kill_all(self) -> None:
        """Kill every process, and wait until they are gone. Files stay."""

    @abstractmethod
    async def close(self) -> None:
        """End all processes and delete all files. That goes on even if the caller is cancelled."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
