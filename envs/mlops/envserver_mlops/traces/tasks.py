"""Turns a recorded trace into tasks, for a language model to schedule."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from envserver import TaskFileError, TaskSource
from envserver_mlops.scheduling import SchedulingTask
from envserver_mlops.scheduling.rules import LOAD_LIMIT, WEIGHTS
from envserver_mlops.scheduling.task import PROMPT
from envserver_mlops.scheduling.world import Job, Node, World
from envserver_mlops.traces.loading import read_trace

MOST_JOBS = 24
"""In a task. Each takes a `place` and about one `wait` of an episode's 100 steps."""
OVERSIZED = f"""

Some job here is too large to stay within {LOAD_LIMIT:.0%} anywhere, and must still run. So you \
earn 0 for overload only with more minutes past the grace than that best scheduler has. Each of \
them adds {WEIGHTS.overload_minutes:g} to the penalty."""


@lru_cache(maxsize=8)  # an environment is asked once for each split and level
def trace_tasks(source: TaskSource) -> Sequence[SchedulingTask]:
    """Runs of consecutive jobs, each on an empty cluster. The holdout is the trace's end.

    The nodes are in `nodes.csv` beside the trace, and any faults in `faults.csv`.
    """
    path = Path(source.path)
    nodes, faults = path.with_name("nodes.csv"), path.with_name("faults.csv")
    if path.is_dir() or (path.exists() and not nodes.exists()):
        raise TaskFileError(f"{path}: give a trace's file, with the cluster in nodes.csv beside it")
    world = read_trace(source, nodes, faults if faults.exists() else None).world
    count = math.ceil(len(world.jobs) / MOST_JOBS)
    edges = [len(world.jobs) * number // count for number in range(count + 1)]
    held_out = min(math.ceil(round(count * source.holdout, 9)), count - 1)
    parts = (_part_of(world, world.jobs[start:end]) for start, end in pairwise(edges))
    return tuple(
        SchedulingTask(
            id=f"scheduling/trace/{number}",
            prompt=PROMPT + (OVERSIZED if _has_oversized_job(part) else ""),
            world=part,
            split="train" if number < count - held_out else "test",
        )
        for number, part in enumerate(parts)
    )


def _has_oversized_job(world: World) -> bool:
    def is_within_limit(job: Job, node: Node) -> bool:
        share = max(job.cpus / node.cpus, job.memory_gb / node.memory_gb)
        return job.fits(node) and share <= LOAD_LIMIT

    return any(
        sum(is_within_limit(job, node) for node in world.nodes) < job.span for job in world.jobs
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
