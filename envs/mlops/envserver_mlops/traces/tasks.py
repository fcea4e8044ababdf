"""Turns a recorded trace into tasks, for a language model to schedule."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from envserver import TaskSource
from envserver_mlops.scheduling import SchedulingTask
from envserver_mlops.scheduling.world import Job, World
from envserver_mlops.traces.loading import read_trace

MOST_JOBS = 24
"""In a task. Each takes a `place` and about one `wait` of an episode's 100 steps."""


@lru_cache(maxsize=8)  # an environment is asked once for each split and level
def trace_tasks(source: TaskSource) -> Sequence[SchedulingTask]:
    """Runs of consecutive jobs, each on an empty cluster. The holdout is the trace's end.

    The nodes are in `nodes.csv` beside the trace, and any faults in `faults.csv`.
    """
    path = Path(source.path)
    faults = path.with_name("faults.csv")
    world = read_trace(
        source, path.with_name("nodes.csv"), faults if faults.exists() else None
    ).world
    count = math.ceil(len(world.jobs) / MOST_JOBS)
    edges = [len(world.jobs) * number // count for number in range(count + 1)]
    held_out = min(math.ceil(round(count * source.holdout, 9)), count - 1)
    return tuple(
        SchedulingTask(
            id=f"scheduling/trace/{number}",
            world=_part_of(world, world.jobs[edges[number] : edges[number + 1]]),
            split="train" if number < count - held_out else "test",
        )
        for number in range(count)
    )


def _part_of(world: World, jobs: Sequence[Job]) -> World:
    start = jobs[0].arrival
    work = sum(job.duration for job in jobs) / min(node.speed for node in world.nodes)
    return World(
        world.nodes,
        tuple(replace(job, arrival=job.arrival - start) for job in jobs),
        tuple(
            replace(fault, start=max(fault.start - start, 0), end=fault.end - start)
            for fault in world.faults
            if fault.end > start and fault.start < jobs[-1].arrival + work
        ),
    )
