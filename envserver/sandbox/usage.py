"""Requests that concern all of a sandbox's processes."""

from dataclasses import dataclass

from envserver.sandbox.channel import Channel
from envserver.sandbox.frames import USAGE_REPORT, Request


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    """Used by every command so far, ended or not."""
    processes: int
    runnable: bool
    """Whether any thread is running or waiting for a CPU. Tells a busy host from a sleeper."""
    unlinked_bytes: int
    """In files that are deleted but still open."""


IDLE = Usage(cpu_s=0, processes=0, runnable=False, unlinked_bytes=0)


async def measure_usage(channel: Channel) -> Usage:
    with channel.open(Request.USAGE) as job:
        await job.promptly(job.is_done)
        cpu_us, unlinked_bytes, processes, runnable = job.unpack_report(USAGE_REPORT)
    return Usage(cpu_us / 1e6, processes, runnable, unlinked_bytes)


async def kill_all(channel: Channel) -> None:
    with channel.open(Request.KILL_ALL) as job:
        await job.promptly(job.is_done)
