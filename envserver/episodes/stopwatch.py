"""An episode's time budget. It stands still while no client is there, or the host is stalled."""

import contextlib
from collections.abc import Callable, Iterator

from envserver.sandbox.stalls import Timer, running_time


class Stopwatch:
    def __init__(self, limit_s: float, elapsed_s: float, on_limit: Callable[[], None]) -> None:
        self._limit_s = limit_s
        self._earlier_s = elapsed_s
        self._on_limit = on_limit
        self._started = 0.0
        self._should_run = False
        self._holds = 0
        self._alarm: Timer | None = None

    @property
    def elapsed_s(self) -> float:
        return self._earlier_s + (running_time() - self._started if self._alarm else 0)

    def run(self) -> None:
        self._should_run = True
        self._update()

    def pause(self) -> None:
        self._should_run = False
        self._update()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """While the server keeps the episode waiting."""
        self._holds += 1
        self._update()
        try:
            yield
        finally:
            self._holds -= 1
            self._update()

    def _update(self) -> None:
        runs = self._should_run and not self._holds
        if runs and self._alarm is None:
            self._started = running_time()
            self._alarm = Timer(self._limit_s - self._earlier_s, self._on_limit)
        elif not runs and self._alarm is not None:
            self._earlier_s = self.elapsed_s
            self._alarm.cancel()
            self._alarm = None
