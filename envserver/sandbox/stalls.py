"""Time in which this process could not run: it was stopped, or its machine paused or thrashing."""

import asyncio
import functools
import os
import threading
import time
from collections.abc import Callable

BEAT_S = 0.25
SHORTEST_STALL_S = 2.0


class _Heartbeat:
    """In a thread, and less our own CPU time, so that no tool can cause a stall by being slow."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stalled_s = 0.0
        self._last = time.monotonic(), time.process_time()
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def beat(self) -> float:
        with self._lock:
            if (gap_s := time.monotonic() - self._last[0]) >= BEAT_S:
                before, self._last = self._last, (time.monotonic(), time.process_time())
                if (idle_s := gap_s - (self._last[1] - before[1])) >= SHORTEST_STALL_S:
                    self._stalled_s += idle_s
            return self._stalled_s

    def _keep_beating(self) -> None:
        while True:
            time.sleep(BEAT_S)
            self.beat()


_heartbeat = functools.cache(_Heartbeat)
os.register_at_fork(after_in_child=_heartbeat.cache_clear)


def stalled_s() -> float:
    """In all, since the first call."""
    return _heartbeat().beat()


def running_time() -> float:
    """Like `time.monotonic`, but it stands still during a stall."""
    return time.monotonic() - stalled_s()


class Timer:
    """Like `call_later`, in running time."""

    def __init__(self, seconds: float, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._wait(seconds, stalled_s())

    def cancel(self) -> None:
        self._handle.cancel()

    def _wait(self, seconds: float, stalled_before_s: float) -> None:
        deadline = time.monotonic() + seconds
        loop = asyncio.get_running_loop()
        self._handle = loop.call_later(seconds, self._fire, deadline, stalled_before_s)

    def _fire(self, deadline: float, stalled_before_s: float) -> None:
        if (stalled := stalled_s()) > stalled_before_s:
            self._wait(deadline + stalled - stalled_before_s - time.monotonic(), stalled)
        else:
            self._callback()
