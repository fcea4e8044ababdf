"""The state of a batch of clusters, as arrays whose first axis is the cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_mlops.scheduling.rules import ABANDONMENT, LOAD_LIMIT, WARNING, WEIGHTS
from envserver_mlops.scheduling.world import FAULT_KINDS, SMALLEST, Job, Node, World

Array = NDArray[Any]
CPUS, MEMORY, GPUS = range(3)
UNSEEN, QUEUED, RUNNING, DONE = range(4)
DOWN, DISK_FULL, CUT_OFF, WARNED = range(4)  # the first three in the order of FAULT_KINDS
SAFE_SHARES = np.array([LOAD_LIMIT, LOAD_LIMIT, 1])


class Arrays:
    """All its worlds have the same numbers of nodes, jobs and faults.

    Amounts of CPUs, memory and GPUs lie along a last axis, in whole multiples of `SMALLEST`.
    """

    def __init__(self, worlds: Sequence[World]) -> None:
        self.worlds = list(worlds)
        size, self._counts = len(worlds), _counts_of(worlds[0])
        nodes, jobs, faults = ((size, count) for count in self._counts)

        self.now = np.zeros(size)
        self.totals = np.zeros((size, len(WEIGHTS)))

        self.capacity, self.used = np.zeros((2, *nodes, 3))
        self.speed, self.price = np.zeros((2, *nodes))
        self.hot_for = np.zeros(nodes)
        """How much of its grace above the load limit a node has spent."""
        self.health = np.zeros((size, 4, nodes[1]), bool)

        self.status = np.zeros(jobs, np.int8)
        self.on = np.zeros((*jobs, nodes[1]), bool)
        """The nodes of a running job, or the last ones of a finished job."""
        self.request, self.need = np.zeros((2, *jobs, 3))
        """`need` is the request and what has leaked."""
        self.arrival, self.duration, self.span, self.leak = np.zeros((4, *jobs))
        self.remaining, self.paused_until, self.leaks_at = np.zeros((3, *jobs))
        self.started, self.finished, self.spent, self.failures = np.zeros((4, *jobs))

        self.fault_kind, self.fault_node = np.zeros((2, *faults), int)
        self.fault_warning, self.fault_start, self.fault_end = np.zeros((3, *faults))

        self.load(np.arange(size), worlds)

    def load(self, rows: Array, worlds: Sequence[World]) -> None:
        """Start these clusters afresh, in these worlds."""
        for row, world in zip(rows, worlds, strict=True):
            if _counts_of(world) != self._counts:
                raise ValueError("worlds of a batch need equal numbers of nodes, jobs and faults")
            self.worlds[row] = world
        for array in (self.now, self.totals, self.used, self.hot_for, self.on, self.paused_until):
            array[rows] = 0
        self._load_nodes(rows, worlds)
        self._load_jobs(rows, worlds)
        if self.fault_kind.size:
            self._load_faults(rows, worlds)
        self._update_health()

    def _load_nodes(self, rows: Array, worlds: Sequence[World]) -> None:
        table = np.array([[(*_amounts(n), n.speed, n.price) for n in w.nodes] for w in worlds])
        self.capacity[rows] = np.rint(table[..., :3] / SMALLEST)
        self.speed[rows], self.price[rows] = table[..., 3], table[..., 4]

    def _load_jobs(self, rows: Array, worlds: Sequence[World]) -> None:
        table = np.array(
            [
                [(*_amounts(job), job.leak_gb, job.arrival, job.duration, job.span) for job in jobs]
                for jobs in (world.jobs for world in worlds)
            ]
        )
        self.request[rows] = self.need[rows] = np.rint(table[..., :3] / SMALLEST)
        self.leak[rows] = np.rint(table[..., 3] / SMALLEST)
        self.arrival[rows], self.span[rows] = table[..., 4], table[..., 6]
        self.duration[rows] = self.remaining[rows] = table[..., 5]
        self.status[rows] = np.where(self.arrival[rows] > 0, UNSEEN, QUEUED)
        self.started[rows] = self.finished[rows] = np.nan
        self.spent[rows] = self.failures[rows] = 0
        self.leaks_at[rows] = np.inf

    def _load_faults(self, rows: Array, worlds: Sequence[World]) -> None:
        def faults_of(world: World) -> list[tuple[float, ...]]:
            index = {node.name: number for number, node in enumerate(world.nodes)}
            return [
                (FAULT_KINDS.index(f.kind), index[f.node], f.start, f.end) for f in world.faults
            ]

        kind, node, start, end = np.array(list(map(faults_of, worlds))).transpose(2, 0, 1)
        self.fault_kind[rows], self.fault_node[rows] = kind, node
        self.fault_start[rows], self.fault_end[rows] = start, end
        self.fault_warning[rows] = start - WARNING * (kind == DOWN)

    def _update_health(self) -> None:
        now = self.now[:, None]
        at = rows, _ = np.nonzero((self.fault_warning <= now) & (now < self.fault_end))
        kind = np.where(self.fault_start[at] <= self.now[rows], self.fault_kind[at], WARNED)
        self.health[:] = False
        self.health[rows, kind, self.fault_node[at]] = True

    def is_open(self) -> Array:
        """Whether a node takes jobs."""
        return ~(self.health[:, DOWN] | self.health[:, DISK_FULL] | self.health[:, CUT_OFF])

    def is_hot(self) -> Array:
        """Whether a node is above the load limit."""
        above: Array = self.used > self.capacity * SAFE_SHARES
        return above[..., CPUS] | above[..., MEMORY]

    def shares(self) -> Array:
        """How much of each resource a node has in use, from 0 to 1."""
        return self.used / np.maximum(self.capacity, 1)

    def room(self, *, safely: bool = False) -> Array:
        """What a node has left, within the load limit if `safely`. Negative if it takes no jobs."""
        capacity = self.capacity * SAFE_SHARES if safely else self.capacity
        return np.where(self.is_open()[..., None], capacity - self.used, -1)

    def is_complete(self) -> Array:
        return np.asarray((self.status == DONE).all(1))

    def penalty(self) -> Array:
        return np.asarray((self.totals * WEIGHTS).sum(1))

    def abandonment(self, rows: Array) -> Array:
        """The penalty for unfinished jobs: more than running them on the worst node would add."""
        dearest, slowest = self.price[rows].max(1), self.speed[rows].min(1)
        a_minute = WEIGHTS.job_minutes + WEIGHTS.idle_minutes + WEIGHTS.dollars * dearest / 60
        running = self.duration[rows] * self.span[rows] * (a_minute / slowest)[:, None]
        return np.asarray(((ABANDONMENT + 2 * running) * (self.status[rows] != DONE)).sum(1))


def fits(need: Array, room: Array) -> Array:
    """For needs of shape (..., 3) and room of shape (..., nodes, 3): on which nodes each fits."""
    cpus, memory, gpus = (need[..., None, each] <= room[..., each] for each in range(3))
    return np.asarray(cpus & memory & gpus)


def _amounts(item: Node | Job) -> tuple[float, float, float]:
    return item.cpus, item.memory_gb, item.gpus


def _counts_of(world: World) -> tuple[int, int, int]:
    return len(world.nodes), len(world.jobs), len(world.faults)
