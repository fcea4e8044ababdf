"""Holds a sandbox to its disk limit by polling, since quotas need root and a prepared disk."""

import asyncio
import contextlib
import math

from envserver.sandbox.backend import SandboxHandle
from envserver.sandbox.channel import Channel, Job
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.frames import U64, Request, c_strings
from envserver.sandbox.limits import MIB
from envserver.sandbox.usage import kill_all, measure_usage

FASTEST_POLL_S = 0.2
SLOWEST_POLL_S = 2.0
# Or a full sandbox would be measured for every block that anybody writes.
LEAST_ROOM = 1 / 16


class DiskWatch:
    """Past the limit, all processes are killed, and later ones can delete but not write.

    The guest calls for a poll as soon as the room may have run out. `guest/disk.c` is its part.
    """

    def __init__(self, channel: Channel, handle: SandboxHandle, limit_mb: int) -> None:
        self.stops = 0
        """How often the sandbox's processes have been killed."""
        self.explanation = f"Out of disk space: the limit is {limit_mb} MiB. Delete files to go on."
        self._channel = channel
        self._handle = handle
        self._limit_bytes = limit_mb * MIB
        self._used_bytes = 0.0
        self._written_since = 0.0
        self._poll_s = FASTEST_POLL_S
        self._active = False
        self._polling: asyncio.Task[None] | None = None
        self._measuring = asyncio.Lock()
        self._alarm: Job | None = None

    @property
    def full(self) -> bool:
        return self._used_bytes > self._limit_bytes

    @property
    def max_file_bytes(self) -> int:
        return 0 if self.full else self._limit_bytes

    def watch(self) -> None:
        """Poll from now until the sandbox has no process left. An idle one costs nothing."""
        self._active = True
        self._poll_s = FASTEST_POLL_S
        if self._handle.needs_disk_polling and (self._polling is None or self._polling.done()):
            if not self._measuring.locked():
                self._begin_measuring()
            self._set_alarm()
            self._polling = asyncio.create_task(self._poll())

    async def account(self, written_bytes: float) -> None:
        """Measure at once if these writes may have changed the answer."""
        self._written_since += written_bytes
        may_be_full = self._used_bytes + self._written_since >= self._limit_bytes
        if may_be_full and self._handle.needs_disk_polling:
            await self._measure()

    async def used_bytes(self) -> float:
        """What it has written, or infinity if it has ever passed its limit."""
        if self.stops:
            return math.inf
        used_bytes = 0.0
        with contextlib.suppress(SandboxError):
            used_bytes += await self._handle.disk_bytes()
            if self._handle.needs_disk_polling:
                used_bytes += (await measure_usage(self._channel)).unlinked_bytes
        return used_bytes

    def stop(self) -> None:
        if self._polling is not None:
            self._polling.cancel()

    async def _poll(self) -> None:
        try:
            with contextlib.suppress(SandboxError):  # whoever uses the sandbox next is told
                while self._active:
                    await self._wait_for_alarm()
                    self._active = False
                    self._poll_s = min(self._poll_s * 1.5, SLOWEST_POLL_S)
                    await self._measure()
        finally:
            # Or the guest could stop processes, and nobody would let them go on.
            alarm, self._alarm = self._alarm, None
            if alarm is not None:
                alarm.close()

    async def _wait_for_alarm(self) -> None:
        alarm = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._poll_s):
                while self._alarm is not None and self._alarm is not alarm:
                    alarm = self._alarm
                    with contextlib.suppress(OSError):  # another has taken its place
                        await alarm.until(alarm.is_done)

    def _begin_measuring(self) -> None:
        self._channel.send(0, Request.MEASURING, c_strings(self._handle.login.workdir))

    def _set_alarm(self) -> None:
        """It also lets processes go on that the guest has stopped."""
        room = self._limit_bytes - self._used_bytes - self._written_since
        request = U64.pack(int(max(room, self._limit_bytes * LEAST_ROOM)))
        earlier, self._alarm = self._alarm, self._channel.open(Request.WATCH_DISK, request)
        if earlier is not None:
            earlier.close()

    async def _measure(self) -> None:
        async with self._measuring:
            self._written_since = 0
            self._begin_measuring()
            try:
                await self._enforce()
            finally:
                if self._alarm is not None and self._channel.failure is None:
                    self._set_alarm()

    async def _enforce(self) -> None:
        usage = await measure_usage(self._channel)
        used_bytes = await self._handle.disk_bytes() + usage.unlinked_bytes
        grew = used_bytes > self._used_bytes or used_bytes == math.inf
        self._used_bytes = used_bytes
        self._active |= usage.processes > 0
        if grew:
            self._poll_s = FASTEST_POLL_S
        if grew and self.full:
            self.stops += 1
            await kill_all(self._channel)
