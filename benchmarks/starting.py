"""The time from the command to a healthy server, and its memory, beside OpenEnv's own."""

import time
from pathlib import Path

import psutil

from benchmarks.comparison import Comparison
from benchmarks.peers import OPENENV, answering, require_package


def starts(data: Path, rounds: int) -> tuple[Comparison, Comparison]:
    """Seconds, and MiB resident."""
    require_package("openenv")
    serve = ("-m", "envserver", "serve", "coding", "--port={port}", f"--data={data}")
    measured = [(_start(*serve), _start(*OPENENV)) for _ in range(rounds + 1)][1:]
    times, sizes = (
        Comparison([ours[n] for ours, _ in measured], [peer[n] for _, peer in measured])
        for n in range(2)
    )
    return times, sizes


def _start(*arguments: str) -> tuple[float, float]:
    started = time.perf_counter()
    with answering(*arguments) as server:
        seconds, process = time.perf_counter() - started, psutil.Process(server.pid)
        processes = [process, *process.children(recursive=True)]
        return seconds, sum(each.memory_info().rss for each in processes) / 2**20
