"""A bound on live episodes, with a first-come queue in front of it."""

import asyncio

from envserver.episodes.errors import CapacityError


class Capacity:
    def __init__(self, slots: int, wait_s: float) -> None:
        self.queued = 0
        self.arrivals = 0
        self._slots = slots
        self._taken = 0
        self._wait_s = wait_s
        self._free = asyncio.BoundedSemaphore(slots)

    @property
    def free(self) -> int:
        """Below 0 while there is a queue."""
        return self._slots - self._taken - self.queued

    async def take(self) -> None:
        self.queued += 1
        self.arrivals += 1
        try:
            async with asyncio.timeout(self._wait_s):
                await self._free.acquire()
                self._taken += 1
        except TimeoutError:
            raise CapacityError(self._slots, self._wait_s) from None
        finally:
            self.queued -= 1

    def give_back(self) -> None:
        self._taken -= 1
        self._free.release()
