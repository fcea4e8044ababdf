"""Starts and counts a server's sandboxes."""

import asyncio
import errno
import functools
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.background import Background
from envserver.episodes.provisioning.sandbox_specs import SandboxSpecs
from envserver.sandbox import (
    Backend,
    Disk,
    Sandbox,
    SandboxError,
    SandboxLimits,
    SandboxSpec,
)
from envserver.sandbox.calls import Call, Interpreters, PythonProgram
from envserver.sandbox.connection import GuestConnection
from envserver.sandbox.errors import ImageError, LostFilesError, SandboxBrokenError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import MIB
from envserver.sandbox.pool import Pool
from envserver.sandbox.starting import launch, take_layer
from envserver.sandbox.threads import in_thread

PAUSES_BEFORE_RETRIES_S = (0.1, 1.0)

logger = logging.getLogger(__name__)


class Sandboxes:
    def __init__(
        self, backend: Backend, limits: SandboxLimits, background: Background, specs: SandboxSpecs
    ) -> None:
        self.backend = backend
        self._limits = limits
        self._background = background
        self._specs = specs
        self._pool = Pool(backend, limits)
        self._interpreters = Interpreters(self._start_scratch)
        self._live: set[GuestConnection] = set()
        self._calls = 0
        self._last_start_failed = False
        self.shared_count = 0

    def __len__(self) -> int:
        """Those that episodes are using."""
        return len(self._live) + self._calls

    @property
    def warm(self) -> int:
        return len(self._pool) + len(self._interpreters)

    async def start_when_needed(self, spec: SandboxSpec, disk: Disk) -> Sandbox:
        """At once, unless its working directory is known to be empty."""
        is_empty = disk.is_new and not (disk.layers or spec.image or spec.root)
        # A host that can start none must refuse resets, which cost less than episodes.
        if is_empty and not self._last_start_failed and (blank := self.backend.prepare_blank(disk)):
            start = functools.partial(self._launch_on, spec, disk)
            return Sandbox.lazy(blank, spec.limits or self._limits, start)
        return await self.start(spec, disk)

    async def start(self, spec: SandboxSpec, disk: Disk) -> Sandbox:
        """If the agent has left files on which none can start, it gives one that is broken."""
        return Sandbox.started(await self._launch_on(spec, disk))

    async def remove(self, sandbox: Sandbox) -> None:
        try:
            await sandbox.close()
        finally:
            self._live.discard(sandbox.connection)

    @asynccontextmanager
    async def fresh(self, spec: SandboxSpec, *, scratch: bool) -> AsyncIterator[Sandbox]:
        guest = await self._launch(spec, self._limits, scratch=scratch)
        self._live.add(guest)
        sandbox = Sandbox.started(guest)
        try:
            yield sandbox
        finally:
            self._background.start(self.remove(sandbox))

    @asynccontextmanager
    async def fork(self, spec: SandboxSpec, disk: Disk, source: Sandbox) -> AsyncIterator[Sandbox]:
        """On a copy of the files of `source`, which runs on `disk`. It has no process."""
        self.backend.require_capability("file snapshots")  # here, so that no command is blamed
        folder = self.backend.folder / f"fork-{secrets.token_hex(8)}"
        folder.mkdir()
        sandbox = None
        try:
            layers = [*disk.layers]
            if not disk.is_new:
                await self._copy_files(disk, source, layer := folder / "files")
                layers.append(layer)
            sandbox = await self.start(spec, Disk(folder / "disk", layers))
            await sandbox.kill_all()  # some backends copy the memory too
            yield sandbox
        finally:
            await asyncio.shield(self._background.start(self._remove_fork(sandbox, folder)))

    @asynccontextmanager
    async def shared(self, loaded: LoadedEnvironment, episodes: int = 1) -> AsyncIterator[Sandbox]:
        sandbox = await self._start_scratch(await self._specs.shared_spec(loaded), episodes)
        self.shared_count += 1
        try:
            async with sandbox:
                yield sandbox
        finally:
            self.shared_count -= 1

    @asynccontextmanager
    async def call(
        self, spec: SandboxSpec, program: PythonProgram, *, restricted: bool
    ) -> AsyncIterator[Call]:
        self._calls += 1
        try:
            # Not root, and with no network.
            plain = SandboxSpec(spec.image, packages=spec.packages, limits=spec.limits)
            async with self._interpreters.call(plain, program, restricted=restricted) as call:
                yield call
        finally:
            self._calls -= 1

    async def tidy(self) -> None:
        """Let go of what has not been needed lately."""
        self._interpreters.shrink()
        await self._pool.shrink()
        await asyncio.to_thread(self.backend.collect_garbage)

    async def close(self) -> None:
        await asyncio.gather(self._interpreters.close(), self._pool.close())

    async def _copy_files(self, disk: Disk, source: Sandbox, layer: Path) -> None:
        # With room for a machine's memory, and for a limit that is only polled.
        max_bytes = 2 * (source.limits.disk_mb + source.limits.memory_mb) * MIB
        try:
            await take_layer(self.backend, disk, source, layer, max_bytes)
        except SandboxError as error:
            await source.usage()  # fails if the host has lost it
            is_full = os.strerror(errno.ENOSPC).lower() in str(error).lower()
            if is_full or source.connection is None:  # then no command can be to blame
                raise
            raise SandboxBrokenError(f"Its files cannot be copied. {error}") from error

    async def _remove_fork(self, sandbox: Sandbox | None, folder: Path) -> None:
        if sandbox is not None:
            await self.remove(sandbox)
        await in_thread(remove_tree, folder)
        await in_thread(self.backend.collect_garbage)

    async def _launch_on(self, spec: SandboxSpec, disk: Disk) -> GuestConnection:
        try:
            guest = await _with_retries(functools.partial(self._pool.take, spec, disk))
        except SandboxError as error:
            if isinstance(error, ImageError | LostFilesError) or not (disk.was_used or disk.layers):
                self._last_start_failed = True
                raise
            guest = await self._retry_with_control(spec, disk)
        self._last_start_failed = False
        self._live.add(guest)
        return guest

    async def _retry_with_control(self, spec: SandboxSpec, disk: Disk) -> GuestConnection:
        """If an empty sandbox starts and this still does not, the files are at fault."""
        control = await self._launch(spec, self._limits, scratch=True)
        try:
            return await self._pool.take(spec, disk)
        except SandboxError as error:
            control.channel.fail(SandboxBrokenError(f"Its files keep it from starting. {error}"))
            return control
        finally:
            await control.close()

    async def _start_scratch(self, spec: SandboxSpec, episodes: int = 1) -> Sandbox:
        return Sandbox.started(await self._launch(spec, self._limits.times(episodes), scratch=True))

    async def _launch(
        self, spec: SandboxSpec, limits: SandboxLimits, *, scratch: bool
    ) -> GuestConnection:
        return await _with_retries(lambda: launch(self.backend, limits, spec, scratch=scratch))


async def _with_retries(start: Callable[[], Awaitable[GuestConnection]]) -> GuestConnection:
    """A host that is briefly short of something gets time."""
    for pause_s in PAUSES_BEFORE_RETRIES_S:
        try:
            return await start()
        except (ImageError, LostFilesError):
            raise
        except SandboxError as error:
            logger.warning("A sandbox did not start, and is tried again. %s", error)
            await asyncio.sleep(pause_s)
    return await start()
