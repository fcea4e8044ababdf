"""The server's connection to the guest of a started sandbox. Environments see only `Sandbox`."""

import asyncio
import posixpath
from collections.abc import Mapping, Sequence

from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.channel import Channel
from envserver.sandbox.disk import DiskWatch
from envserver.sandbox.errors import NoTerminalsError, SandboxBrokenError, SandboxError
from envserver.sandbox.frames import Origin
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.network import proxy
from envserver.sandbox.network.rules import AllowList
from envserver.sandbox.process import Command, Process
from envserver.sandbox.streams import listen

NO_TERMINALS = (
    "This host's sandboxes have no terminals. `envserver doctor` says what restores them."
)


class GuestConnection:
    """Owns a backend's handle, the channel to its guest, its disk watch and its proxy."""

    def __init__(
        self, handle: SandboxHandle, limits: SandboxLimits, variables: Mapping[str, str]
    ) -> None:
        self.handle = handle
        self.limits = limits
        self.channel = Channel(self._explain_loss, handle.unwrap, limits.frozen_s)
        self.disk = DiskWatch(self.channel, handle, limits.disk_mb)
        self.actions = 0
        """Rises with whatever could change its files or start a process."""
        self._variables = {**handle.login.variables, **variables}
        self._proxy: asyncio.Task[None] | None = None
        self._removal: asyncio.Task[None] | None = None

    @property
    def is_closed(self) -> bool:
        return self._removal is not None

    async def open(self) -> None:
        """Wait for the guest's greeting. Call `close` also if this raises."""
        handle, loop = self.handle, asyncio.get_running_loop()
        await handle.boot()
        await loop.create_unix_connection(lambda: self.channel, sock=handle.channel)
        await self.channel.wait_for_guest(restart=handle.restored_memory)

    async def start_proxy(self, allowed: AllowList) -> None:
        listener = await listen(self.channel, proxy.PORT)
        self._variables |= proxy.VARIABLES
        self._proxy = asyncio.create_task(proxy.serve(listener, allowed))

    def spawn(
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
        login = self.handle.login
        argv = [login.shell, "-c", command] if isinstance(command, str) else command
        if not argv:
            raise ValueError("A command needs at least the name of a program.")
        if tty and not self.handle.has_terminals:
            raise NoTerminalsError(NO_TERMINALS)
        self.actions += 1
        cwd, env = posixpath.join(login.workdir, cwd), {**self._variables, **(env or {})}
        described = Command(argv, cwd, env, streamed, tty, origin, max_bytes, timeout_signal)
        return Process(described, self.channel, self.handle, self.disk, self.limits)

    async def close(self) -> None:
        if self._removal is None:
            self.disk.stop()
            if self._proxy is not None:
                self._proxy.cancel()
            self.channel.fail(SandboxError("The sandbox has been closed."))
            self._removal = asyncio.create_task(self.handle.remove())
        await asyncio.shield(self._removal)

    def _explain_loss(self) -> SandboxError:
        if self.handle.died_of_memory():
            return SandboxBrokenError(
                f"The sandbox died of its memory limit of {self.limits.memory_mb} MiB."
            )
        if self.handle.died_from_inside():
            return SandboxBrokenError("The sandbox crashed, or was shut down from inside.")
        return SandboxError("The sandbox was ended from outside.")
