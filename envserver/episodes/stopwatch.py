"""An episode's time budget. It stands still while no client is there."""

import asyncio
import time
from collections.abc import Callable


class Stopwatch:
    def __init__(self, limit_s: float, elapsed_s: float, on_limit: Callable[[], None]) -> None:
        self._limit_s = limit_s
        self._earlier_s = elapsed_s
        self._on_limit = on_limit
        self._started = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def elapsed_s(self) -> float:
        return self._earlier_s + (time.monotonic() - self._started if self._alarm else 0)

    def run(self) -> None:
        if self._alarm is None:
            self._started = time.monotonic()
            left_s = self._limit_s - self._earlier_s
            self._alarm = asyncio.get_running_loop().call_later(left_s, self._on_limit)

    def pause(self) -> None:
        if self._alarm is not None:
            self._earlier_s = self.elapsed_s
            self._alarm.cancel()
            self._alarm = None
