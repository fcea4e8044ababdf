"""An episode's time budget. It stands still while no client is there, or the host is stalled."""

from collections.abc import Callable

from envserver.sandbox.stalls import Timer, running_time


class Stopwatch:
    def __init__(self, limit_s: float, elapsed_s: float, on_limit: Callable[[], None]) -> None:
        self._limit_s = limit_s
        self._earlier_s = elapsed_s
        self._on_limit = on_limit
        self._started = 0.0
        self._alarm: Timer | None = None

    @property
    def elapsed_s(self) -> float:
        return self._earlier_s + (running_time() - self._started if self._alarm else 0)

    def run(self) -> None:
        if self._alarm is None:
            self._started = running_time()
            left_s = self._limit_s - self._earlier_s
            self._alarm = Timer(left_s, self._on_limit)

    def pause(self) -> None:
        if self._alarm is not None:
            self._earlier_s = self.elapsed_s
            self._alarm.cancel()
            self._alarm = None
