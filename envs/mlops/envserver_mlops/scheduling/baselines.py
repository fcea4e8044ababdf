"""The policies that a scheduler is measured against.

None leaves a job queued while there is room for it within the load limit, and all do the same
upkeep, so they differ only in which job goes where.
"""

import random
from collections.abc import Callable, Mapping

import numpy as np

from envserver_mlops.scheduling.arrays import (
    DISK_FULL,
    DOWN,
    MEMORY,
    SAFE_SHARES,
    Array,
    fits,
)
from envserver_mlops.scheduling.cluster import Cluster, Policy
from envserver_mlops.scheduling.moves import Move, Place, RestartJob, RestartNode, Wait

Choices = dict[int, list[int]]
"""The nodes with room for each job that can start, in order of arrival."""


def first_fit(cluster: Cluster) -> Move:
    """The oldest job that can start, on the first nodes with room."""

    def choose(choices: Choices) -> tuple[int, list[int]]:
        return next(iter(choices.items()))

    return _move(cluster, choose)


def best_fit(cluster: Cluster) -> Move:
    """The oldest job that can start, on the nodes that it leaves fullest."""
    return _move(cluster, lambda choices: _tightest(cluster, next(iter(choices)), choices))


def shortest_job_first(cluster: Cluster) -> Move:
    """The shortest job that can start, on the nodes that it leaves fullest."""

    def choose(choices: Choices) -> tuple[int, list[int]]:
        shortest = min(choices, key=lambda job: cluster.world.jobs[job].duration)
        return _tightest(cluster, shortest, choices)

    return _move(cluster, choose)


def random_fit(seed: int) -> Policy:
    """Any job that can start, on any nodes with room."""
    draw = random.Random(seed)

    def choose(choices: Choices) -> tuple[int, list[int]]:
        job = draw.choice(list(choices))
        return job, draw.sample(choices[job], len(choices[job]))

    return lambda cluster: _move(cluster, choose)


BASELINES: Mapping[str, Callable[[int], Policy]] = {
    "random": random_fit,
    "first-fit": lambda seed: first_fit,
    "best-fit": lambda seed: best_fit,
    "shortest-job-first": lambda seed: shortest_job_first,
}
"""Each makes a policy for one episode from a seed."""


def upkeep(cluster: Cluster) -> Move | None:
    """Clear a full disk, or restart a job whose leak has taken a node above the limit."""
    state = cluster.simulator
    for node in np.flatnonzero(state.health[0, DISK_FULL] & ~state.health[0, DOWN]):
        return RestartNode(int(node))
    jobs = cluster.running()
    for job in jobs[state.need[0, jobs, MEMORY] > state.request[0, jobs, MEMORY]]:
        if (state.on[0, job] & state.is_hot()[0]).any():
            return RestartJob(int(job))
    return None


def choices_of(cluster: Cluster) -> Choices:
    state, jobs = cluster.simulator, cluster.queued()
    span, room = state.span[0, jobs], cluster.fitting(jobs, safely=True)
    # A recorded job may be too large to be within the limit anywhere, and must still run.
    is_oversized = fits(state.need[0, jobs], state.capacity[0] * SAFE_SHARES).sum(1) < span
    if is_oversized.any():
        room[is_oversized] = cluster.fitting(jobs[is_oversized])
    can_start: Array = room.sum(1) >= span
    return {
        int(job): np.flatnonzero(nodes).tolist()
        for job, nodes in zip(jobs[can_start], room[can_start], strict=True)
    }


def _move(cluster: Cluster, choose: Callable[[Choices], tuple[int, list[int]]]) -> Move:
    if repair := upkeep(cluster):
        return repair
    if not (choices := choices_of(cluster)):
        return Wait()
    job, nodes = choose(choices)
    return Place(job, tuple(nodes[: int(cluster.world.jobs[job].span)]))


def _tightest(cluster: Cluster, job: int, choices: Choices) -> tuple[int, list[int]]:
    state = cluster.simulator
    left = (state.capacity[0] - state.used[0] - state.need[0, job]) / state.capacity[0].max(0).clip(
        1
    )
    return job, sorted(choices[job], key=left.sum(1).__getitem__)
