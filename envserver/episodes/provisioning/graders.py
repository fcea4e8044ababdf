"""Bounds how many verifiers run at once, by the CPUs that the process was given."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

QUICK_S = 1.0
QUICK_SLOTS_A_CPU = 2
SLOW_SLOTS_A_CPU = 8
# How long work that wants to be alone waits for others to end, and keeps new ones waiting in all.
CLEARING_S, LONGEST_ALONE_S = 10, 30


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
        self._running = 0
        self._alone = asyncio.Lock()
        self._is_open = asyncio.Event()
        self._is_open.set()

    @contextlib.asynccontextmanager
    async def turn(self, *, is_episode: bool = True) -> AsyncIterator[None]:
        self.waiting += is_episode
        try:
            await self._quick.acquire()
        finally:
            self.waiting -= is_episode
        held = self._quick

        async def move_aside() -> None:
            nonlocal held
            await asyncio.sleep(QUICK_S)
            await self._slow.acquire()
            held.release()
            held = self._slow

        moving = asyncio.create_task(move_aside())
        try:
            await self._is_open.wait()
            self._running += 1
            try:
                yield
            finally:
                self._running -= 1
        finally:
            moving.cancel()
            held.release()

    @contextlib.asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """No other verifier runs meanwhile, unless that would keep episodes waiting too long."""
        async with self._alone:
            self._is_open.clear()
            reopening = asyncio.get_running_loop().call_later(LONGEST_ALONE_S, self._is_open.set)
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(CLEARING_S):
                        while self._running:
                            await asyncio.sleep(0.01)
                yield
            finally:
                reopening.cancel()
                self._is_open.set()
