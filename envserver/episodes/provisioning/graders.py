"""Bounds how many verifiers run at once, by the CPUs that the process was given."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

QUICK_S = 1.0
QUICK_SLOTS_A_CPU = 2
SLOW_SLOTS_A_CPU = 8


class Graders:
    """Two slots for each CPU: one verifier waits for the server while the other computes.

    A verifier that is not quick moves aside to a second, larger pool. Otherwise a few submissions
    that loop until their time limit would keep every other episode from its reward.
    """

    def __init__(self, cpus: int) -> None:
        self.cpus = cpus
        self.waiting = 0
        self._quick = asyncio.Semaphore(cpus * QUICK_SLOTS_A_CPU)
        self._slow = asyncio.Semaphore(cpus * SLOW_SLOTS_A_CPU)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self.waiting += 1
        try:
            await self._quick.acquire()
        finally:
            self.waiting -= 1
        held = self._quick

        async def move_aside() -> None:
            nonlocal held
            await asyncio.sleep(QUICK_S)
            await self._slow.acquire()
            held.release()
            held = self._slow

        moving = asyncio.create_task(move_aside())
        try:
            yield
        finally:
            moving.cancel()
            held.release()
