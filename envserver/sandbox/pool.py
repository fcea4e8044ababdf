"""Sandboxes that are started ahead of need, for the backends that start slowly."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from envserver.sandbox.backend import Backend, Disk, SandboxSpec
from envserver.sandbox.connection import GuestConnection
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.starting import launch
from envserver.sandbox.threads import in_thread
from envserver.sandbox.usage import measure_usage

MAX_SPARES = 16
# Demand is forgotten after this long, and the spares with it.
DEMAND_WINDOW_S = 120.0

logger = logging.getLogger(__name__)


@dataclass
class _Spares:
    """The spares of one spec."""

    ready: deque[tuple[GuestConnection, Disk]] = field(default_factory=deque)
    requests: deque[float] = field(default_factory=lambda: deque(maxlen=1024))
    """When each recent one came."""
    start_s: float = 1.0
    filling: asyncio.Task[None] | None = None

    def wanted(self) -> int:
        """The most requests that have lately come in the time that it takes to start one."""
        while self.requests and self.requests[0] < time.monotonic() - DEMAND_WINDOW_S:
            self.requests.popleft()
        most, burst = 0, deque[float]()
        for moment in self.requests:
            burst.append(moment)
            while burst[0] < moment - self.start_s:
                burst.popleft()
            most = max(most, len(burst))
        return min(most, MAX_SPARES)


class Pool:
    """A spare has run nothing, is handed out once, and never comes back."""

    def __init__(self, backend: Backend, limits: SandboxLimits) -> None:
        self._backend = backend
        self._limits = limits
        self._spares: dict[SandboxSpec, _Spares] = defaultdict(_Spares)
        self._numbers = itertools.count(1)

    def __len__(self) -> int:
        return sum(len(spares.ready) for spares in self._spares.values())

    async def take(self, spec: SandboxSpec, disk: Disk) -> GuestConnection:
        """A spare that now keeps its files on `disk`, or else a new sandbox."""
        if not self._backend.starts_slowly or disk.layers or not disk.is_new:
            return await launch(self._backend, self._limits, spec, disk)
        spares = self._spares[spec]
        spares.requests.append(time.monotonic())
        guest = await self._take_spare(spares, disk) or await self._start(spares, spec, disk)
        # One request is no demand: many specs are asked for only once.
        if len(spares.requests) > 1 and (spares.filling is None or spares.filling.done()):
            spares.filling = asyncio.create_task(self._fill(spares, spec))
        return guest

    async def shrink(self) -> None:
        """Call it now and then."""
        for spares in list(self._spares.values()):
            while len(spares.ready) > spares.wanted():
                await _discard(*spares.ready.popleft())

    async def close(self) -> None:
        fillings = [spares.filling for spares in self._spares.values() if spares.filling]
        for filling in fillings:
            filling.cancel()
        await asyncio.gather(*fillings, return_exceptions=True)
        groups, self._spares = self._spares.values(), defaultdict(_Spares)
        await asyncio.gather(*(_discard(*spare) for each in groups for spare in each.ready))

    async def _take_spare(self, spares: _Spares, disk: Disk) -> GuestConnection | None:
        while spares.ready:
            guest, own_disk = spares.ready.popleft()
            try:
                await measure_usage(guest.channel)
                guest.handle.move_disk(disk.folder)
            except BaseException as error:
                await asyncio.shield(_discard(guest, own_disk))
                if not isinstance(error, SandboxError | OSError):  # it died while it waited
                    raise
            else:
                return guest
        return None

    async def _start(self, spares: _Spares, spec: SandboxSpec, disk: Disk) -> GuestConnection:
        started = time.monotonic()
        guest = await launch(self._backend, self._limits, spec, disk)
        spares.start_s = time.monotonic() - started
        return guest

    async def _fill(self, spares: _Spares, spec: SandboxSpec) -> None:
        """One at a time, so that those who wait for a sandbox of their own come first."""
        try:
            while len(spares.ready) < spares.wanted():
                spares.ready.append(await self._start_spare(spares, spec))
        except SandboxError as error:
            logger.warning("A spare sandbox did not start. %s", error)

    async def _start_spare(
        self, spares: _Spares, spec: SandboxSpec
    ) -> tuple[GuestConnection, Disk]:
        disk = Disk(self._backend.folder / f"spare{next(self._numbers)}")
        try:
            return await self._start(spares, spec, disk), disk
        except BaseException:
            await in_thread(remove_tree, disk.folder)
            raise


async def _discard(guest: GuestConnection, disk: Disk) -> None:
    with contextlib.suppress(SandboxError):
        await guest.close()
    await in_thread(remove_tree, disk.folder)
