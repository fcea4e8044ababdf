"""Holds a run to its time limit, in a way that does not depend on how busy the host is."""

import asyncio
import time

from envserver_coding.functions.checker.side import Side
from envserver_coding.functions.task import FunctionTask

POLL_S = 0.1
# The tests get CPU time of their own, since a submission's results can keep them busy.
TESTS_CPU_S, TESTS_CPU_FACTOR = 20.0, 2
BACKSTOP_S, BACKSTOP_FACTOR = 60.0, 20
# A call may take this many times what the tests have, which run the reference on its arguments.
CALL_FACTOR = 4
# A large result on its way is progress. A trickle is not.
PROGRESS_BYTES = 64 * 1024


class Clock:
    """Charges the submission its CPU time, and the time in which neither side wants a CPU."""

    def __init__(self, tests: Side, submission: Side, task: FunctionTask) -> None:
        self._tests = tests
        self._submission = submission
        self._limit_s = task.time_limit_s
        self._call_limit_s = task.call_limit_s
        self._started = time.monotonic()
        self._stalled_s = 0.0
        self._idle_at: tuple[int, int] | None = None
        """How far the exchange had come at the last poll, if both sides were idle then."""
        self._asked_bytes = 0
        self._call_began_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    async def poll(self) -> str | None:
        """Which limit has been passed, if any. Call it every POLL_S."""
        tests, submission = await asyncio.gather(
            self._tests.call.usage(), self._submission.call.usage()
        )
        progress = (self._tests.sent_bytes, self._submission.sent_bytes // PROGRESS_BYTES)
        idle = not (tests.runnable or submission.runnable)
        # Both sides are also idle while a message waits for the host. That does not last from
        # one poll to the next, and a poll that comes late is charged as if it were on time.
        if idle and progress == self._idle_at:
            self._stalled_s += POLL_S
        self._idle_at = progress if idle else None

        used_s = submission.cpu_s + self._stalled_s
        if self._tests.sent_bytes != self._asked_bytes:
            self._asked_bytes, self._call_began_s = self._tests.sent_bytes, used_s

        if used_s > self._limit_s:
            return f"the time limit of {self._limit_s:g} s"
        if self._call_limit_s is not None:
            call_s = max(self._call_limit_s, CALL_FACTOR * tests.cpu_s)
            if used_s - self._call_began_s > call_s:
                return f"the time limit of {call_s:.0f} s for one call"
        if tests.cpu_s > (tests_s := TESTS_CPU_S + TESTS_CPU_FACTOR * self._limit_s):
            return f"the tests' own time limit of {tests_s:g} s"
        if self.elapsed_s > (backstop_s := BACKSTOP_S + BACKSTOP_FACTOR * self._limit_s):
            return f"the wall-clock time limit of {backstop_s:g} s"
        return None
