"""Starts a sandbox on a backend, and takes snapshots of it."""

import asyncio
import contextlib
from pathlib import Path

from envserver.sandbox.backend import Backend, Disk, LaunchRequest, SandboxSpec
from envserver.sandbox.connection import GuestConnection
from envserver.sandbox.errors import SandboxBrokenError, SandboxError
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.network.rules import AllowList
from envserver.sandbox.sandbox import Sandbox
from envserver.sandbox.usage import measure_usage

DEFAULT_SPEC = SandboxSpec()


async def start_sandbox(
    backend: Backend,
    limits: SandboxLimits,
    *,
    spec: SandboxSpec = DEFAULT_SPEC,
    scratch: bool = False,
    disk: Disk | None = None,
) -> Sandbox:
    """Start a sandbox now, or raise SandboxError."""
    return Sandbox.started(await launch(backend, limits, spec, disk, scratch=scratch))


async def launch(
    backend: Backend,
    limits: SandboxLimits,
    spec: SandboxSpec,
    disk: Disk | None = None,
    *,
    scratch: bool = False,
) -> GuestConnection:
    """Like `start_sandbox`, for a pool or a lazy `Sandbox`. The spec's limits replace `limits`."""
    backend.require(spec)
    limits, connection = spec.limits or limits, None
    try:
        handle = await backend.start(LaunchRequest(limits, spec, disk, scratch))
        connection = GuestConnection(handle, limits, dict(spec.variables))
        await connection.open()
        if disk is not None:
            disk.mark_used()
        if spec.allowed_hosts:
            await connection.start_proxy(AllowList(spec.allowed_hosts))
    except BaseException as error:
        if connection is not None:
            await connection.close()
        if isinstance(error, OSError):
            raise SandboxError(f"Could not start a sandbox: {error}.") from error
        raise
    return connection


async def take_layer(
    backend: Backend, disk: Disk, source: Sandbox | None, layer: Path, max_bytes: int
) -> int:
    """Copy a disk and, where the backend can, the memory of the sandbox that runs on it."""
    backend.require_capability("file snapshots")
    guest, usage = source.connection if source else None, None
    if guest is not None and "memory snapshots" in backend.capabilities:
        with contextlib.suppress(SandboxBrokenError):
            usage = await measure_usage(guest.channel)
    if guest is None or usage is None:
        return await backend.copy_layer(disk, layer, max_bytes)
    if not backend.saves_memory(processes=usage.processes, unlinked_bytes=usage.unlinked_bytes):
        return await backend.copy_layer(disk, layer, max_bytes)

    async def save() -> int:
        async with guest.channel.paused():
            return await guest.handle.save_layer(layer, max_bytes)

    # A sandbox that is left half saved would never resume.
    return await asyncio.shield(save())
