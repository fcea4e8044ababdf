"""Whether some work had a CPU whenever it wanted one, so that its slowness is its own."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from envserver.sandbox.own_cgroups import UNIFIED, own_cgroups


class LoadWatch:
    def __init__(self) -> None:
        self.wall_s = 0.0
        self._idle_s = 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        started, idle_before_s, throttled_before = time.monotonic(), idle_s(), _throttled()
        try:
            yield
        finally:
            self.wall_s += time.monotonic() - started
            # An idle CPU is of no use to a container that has spent its quota.
            if _throttled() == throttled_before:
                self._idle_s += idle_s() - idle_before_s

    def withheld_s(self, used_s: float) -> float:
        """The most that work which used so much CPU time can have waited for a CPU."""
        return self.wall_s - used_s - self._idle_s


def idle_s() -> float:
    """Of the CPUs that this process may use, since the boot. 0 where the system does not say."""
    with contextlib.suppress(OSError):
        counts = re.findall(r"^cpu(\d+)(?: \d+){3} (\d+)", Path("/proc/stat").read_text(), re.M)
        ours = os.sched_getaffinity(0)
        return sum(int(idle) for cpu, idle in counts if int(cpu) in ours) / os.sysconf("SC_CLK_TCK")
    return 0.0


def _throttled() -> list[str]:
    with contextlib.suppress(OSError):
        if group := _cpu_group():
            return re.findall(r"nr_throttled \d+", (group / "cpu.stat").read_text())
    return []


@functools.cache
def _cpu_group() -> Path | None:
    groups = own_cgroups()
    return groups.get("cpu") or groups.get(UNIFIED)
