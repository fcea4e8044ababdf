"""Sandboxes that are started ahead of need, for the backends that start slowly."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from envserver.sandbox.backend import Backend, Disk, SandboxSpec
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.running import RunningSandbox
from envserver.sandbox.starting import move_disk, start_sandbox
from envserver.sandbox.threads import in_thread

MOST_SPARES = 16
# Demand is forgotten after this long, and the spares with it.
MEMORY_S = 120.0

logger = logging.getLogger(__name__)


@dataclass
class _Shelf:
    """The spares of one system."""

    spares: deque[tuple[RunningSandbox, Disk]] = field(default_factory=deque)
    requests: deque[float] = field(default_factory=lambda: deque(maxlen=1024))
    """When each recent one came."""
    start_s: float = 1.0
    filling: asyncio.Task[None] | None = None

    def wanted(self) -> int:
        """The most requests that have lately come in the time that it takes to start one."""
        while self.requests and self.requests[0] < time.monotonic() - MEMORY_S:
            self.requests.popleft()
        most, burst = 0, deque[float]()
        for moment in self.requests:
            burst.append(moment)
            while burst[0] < moment - self.start_s:
                burst.popleft()
            most = max(most, len(burst))
        return min(most, MOST_SPARES)


class Pool:
    """A spare has run nothing, is handed out once, and never comes back."""

    def __init__(self, backend: Backend, limits: SandboxLimits) -> None:
        self._backend = backend
        self._limits = limits
        self._shelves: dict[SandboxSpec, _Shelf] = defaultdict(_Shelf)
        self._numbers = itertools.count(1)

    def __len__(self) -> int:
        return sum(len(shelf.spares) for shelf in self._shelves.values())

    async def take(self, system: SandboxSpec, disk: Disk) -> RunningSandbox:
        """A spare that now keeps its files on `disk`, or else a new sandbox."""
        if not self._backend.starts_slowly or disk.layers or not disk.is_new:
            return await start_sandbox(self._backend, self._limits, system=system, disk=disk)
        shelf = self._shelves[system]
        shelf.requests.append(time.monotonic())
        sandbox = await self._take_spare(shelf, disk) or await self._start(shelf, system, disk)
        # One request is no demand: many systems are asked for only once.
        if len(shelf.requests) > 1 and (shelf.filling is None or shelf.filling.done()):
            shelf.filling = asyncio.create_task(self._fill(shelf, system))
        return sandbox

    async def shrink(self) -> None:
        """Call it now and then."""
        for shelf in list(self._shelves.values()):
            while len(shelf.spares) > shelf.wanted():
                await _discard(*shelf.spares.popleft())

    async def close(self) -> None:
        fillings = [shelf.filling for shelf in self._shelves.values() if shelf.filling]
        for filling in fillings:
            filling.cancel()
        await asyncio.gather(*fillings, return_exceptions=True)
        shelves, self._shelves = self._shelves.values(), defaultdict(_Shelf)
        await asyncio.gather(*(_discard(*spare) for shelf in shelves for spare in shelf.spares))

    async def _take_spare(self, shelf: _Shelf, disk: Disk) -> RunningSandbox | None:
        while shelf.spares:
            sandbox, own_disk = shelf.spares.popleft()
            try:
                await sandbox.usage()
                move_disk(sandbox, disk)
            except BaseException as error:
                await asyncio.shield(_discard(sandbox, own_disk))
                if not isinstance(error, SandboxError | OSError):  # it died while it waited
                    raise
            else:
                return sandbox
        return None

    async def _start(self, shelf: _Shelf, system: SandboxSpec, disk: Disk) -> RunningSandbox:
        started = time.monotonic()
        sandbox = await start_sandbox(self._backend, self._limits, system=system, disk=disk)
        shelf.start_s = time.monotonic() - started
        return sandbox

    async def _fill(self, shelf: _Shelf, system: SandboxSpec) -> None:
        """One at a time, so that those who wait for a sandbox of their own come first."""
        try:
            while len(shelf.spares) < shelf.wanted():
                shelf.spares.append(await self._start_spare(shelf, system))
        except SandboxError as error:
            logger.warning("A spare sandbox did not start. %s", error)

    async def _start_spare(self, shelf: _Shelf, system: SandboxSpec) -> tuple[RunningSandbox, Disk]:
        disk = Disk(self._backend.folder / f"spare{next(self._numbers)}")
        try:
            return await self._start(shelf, system, disk), disk
        except BaseException:
            await in_thread(remove_tree, disk.folder)
            raise


async def _discard(sandbox: RunningSandbox, disk: Disk) -> None:
    with contextlib.suppress(SandboxError):
        await sandbox.close()
    await in_thread(remove_tree, disk.folder)
