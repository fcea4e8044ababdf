"""What the server does with a sandbox, and an environment must not: start, move and copy it."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from envserver.sandbox.backend import Backend, Disk, LaunchRequest, SandboxSpec
from envserver.sandbox.deferred import DeferredSandbox
from envserver.sandbox.errors import SandboxBrokenError, SandboxError
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.network import proxy
from envserver.sandbox.network.rules import AllowList
from envserver.sandbox.process import CompletedCommand
from envserver.sandbox.running import RunningSandbox
from envserver.sandbox.sandbox import Sandbox

DEFAULT_SYSTEM = SandboxSpec()


async def start_sandbox(
    backend: Backend,
    limits: SandboxLimits,
    *,
    system: SandboxSpec = DEFAULT_SYSTEM,
    scratch: bool = False,
    disk: Disk | None = None,
) -> RunningSandbox:
    """Start a sandbox, or raise SandboxError."""
    backend.require(system)
    limits, sandbox = system.limits or limits, None
    try:
        box = await backend.start(LaunchRequest(limits, system, disk, scratch))
        sandbox = RunningSandbox(box, limits)
        sandbox._variables.update(system.variables)
        await box.boot()
        channel = sandbox._channel
        await asyncio.get_running_loop().create_unix_connection(lambda: channel, sock=box.channel)
        await channel.wait_for_guest(restart=box.has_old_guest)
        if disk is not None:
            disk.mark_used()
        if system.allowed_hosts:
            await _open_network(sandbox, AllowList(system.allowed_hosts))
    except BaseException as error:
        if sandbox is not None:
            await sandbox.close()
        if isinstance(error, OSError):
            raise SandboxError(f"Could not start a sandbox: {error}.") from error
        raise
    return sandbox


def observe_commands(sandbox: Sandbox, observer: Callable[[CompletedCommand], None]) -> None:
    """`observer` sees the result of each `run`."""
    sandbox._on_command = observer


def move_disk(sandbox: RunningSandbox, disk: Disk) -> None:
    sandbox._box.move_disk(disk.folder)


def give_up(sandbox: RunningSandbox, error: SandboxError) -> None:
    """Every later use of it raises `error`."""
    sandbox._channel.fail(error)


def has_old_processes(sandbox: Sandbox) -> bool:
    running = running_part(sandbox)
    return running is not None and running._box.has_old_guest


async def disk_use_of(sandbox: Sandbox) -> float:
    """In bytes. A sandbox that has ever passed its limit gives infinity."""
    if (running := running_part(sandbox)) is None:
        return 0
    used_bytes = await running._disk.most_bytes()
    return 0 if running._removal else used_bytes  # files that have gone cannot be measured


def running_part(sandbox: Sandbox | None) -> RunningSandbox | None:
    """None until it has started."""
    if isinstance(sandbox, DeferredSandbox):
        return sandbox.running
    return sandbox if isinstance(sandbox, RunningSandbox) else None


def activity_of(sandbox: Sandbox) -> object:
    """While this stays equal, and no process runs, nothing in the sandbox changes."""
    if isinstance(sandbox, DeferredSandbox) and sandbox.blank:
        return sandbox.blank.writes
    running = running_part(sandbox)
    return (running._actions, running._channel.failure) if running else object()


async def take_layer(
    backend: Backend, disk: Disk, source: Sandbox | None, layer: Path, most_bytes: int
) -> int:
    """Copy a disk and, where the backend can, the memory of the sandbox that runs on it."""
    sandbox, usage = running_part(source), None
    if sandbox is not None and "memory snapshots" not in backend.lacks:
        with contextlib.suppress(SandboxBrokenError):
            usage = await sandbox.usage()
    if sandbox is None or usage is None:
        return await backend.copy_layer(disk, layer, most_bytes)
    if not backend.saves_memory(processes=usage.processes, unlinked_bytes=usage.unlinked_bytes):
        return await backend.copy_layer(disk, layer, most_bytes)

    async def save() -> int:
        async with sandbox._channel.paused():
            return await sandbox._box.save_layer(layer, most_bytes)

    # A box that is left half saved would never go on.
    return await asyncio.shield(save())


async def _open_network(sandbox: RunningSandbox, allowed: AllowList) -> None:
    listener = await sandbox.listen(proxy.PORT)
    sandbox._variables |= proxy.VARIABLES
    sandbox._proxy = asyncio.create_task(proxy.serve(listener, allowed))
