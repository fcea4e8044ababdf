"""One cluster, played a move at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from envserver_mlops.scheduling.arrays import CUT_OFF, DONE, DOWN, QUEUED, RUNNING, Array, fits
from envserver_mlops.scheduling.moves import (
    ImpossibleMoveError,
    Migrate,
    Move,
    Place,
    RestartJob,
    RestartNode,
    Wait,
)
from envserver_mlops.scheduling.rules import Totals
from envserver_mlops.scheduling.simulator import Simulator
from envserver_mlops.scheduling.world import SMALLEST, World

ONLY = np.array([0])
STATUSES = ("has not arrived", "is queued", "is running", "has finished")
AILMENTS = ("is down", "has a full disk", "is cut off")
UNITS = ("CPUs", "GB", "GPUs")


@dataclass(frozen=True)
class JobResult:
    name: str
    start: float | None
    """Its first, if it has failed since."""
    finish: float | None
    nodes: tuple[str, ...]
    """Where it runs, or where it finished."""
    cost: float
    """Dollars. A node's price is shared among its jobs by their CPUs."""
    failures: int


class Cluster:
    """A batch of one, which refuses impossible moves with a reason."""

    def __init__(self, world: World) -> None:
        self.world, self.simulator = world, Simulator([world])
        self.is_stalled = False
        """Whether the last move was a wait for an event that will never come."""

    @property
    def now(self) -> float:
        return float(self.simulator.now[0])

    @property
    def is_complete(self) -> bool:
        return bool(self.simulator.is_complete()[0])

    @property
    def totals(self) -> Totals:
        return Totals(*self.simulator.totals[0].tolist())

    @property
    def unfinished(self) -> int:
        return int((self.simulator.status != DONE).sum())

    @property
    def penalty(self) -> float:
        """Of the episode if it ended here, with the charge for its unfinished jobs."""
        return self.totals.penalty + float(self.simulator.abandonment(ONLY)[0])

    def queued(self) -> Array:
        """In order of arrival."""
        jobs = np.flatnonzero(self.simulator.status[0] == QUEUED)
        return jobs[np.argsort(self.simulator.arrival[0, jobs], kind="stable")]

    def running(self) -> Array:
        return np.flatnonzero(self.simulator.status[0] == RUNNING)

    def fitting(self, jobs: Array, *, safely: bool = False) -> Array:
        """For each job, flags of the nodes with room for it: within the load limit if `safely`."""
        return fits(self.simulator.need[0, jobs], self.simulator.room(safely=safely)[0])

    def results(self) -> list[JobResult]:
        """In the order of the world's jobs."""
        state, nodes = self.simulator, self.world.nodes
        return [
            JobResult(
                name=job.name,
                start=_known(state.started[0, index]),
                finish=_known(state.finished[0, index]),
                nodes=tuple(nodes[node].name for node in np.flatnonzero(state.on[0, index])),
                cost=float(state.spent[0, index]),
                failures=int(state.failures[0, index]),
            )
            for index, job in enumerate(self.world.jobs)
        ]

    def apply(self, move: Move) -> None:
        """Raises ImpossibleMoveError."""
        if reason := self.refusal(move):
            raise ImpossibleMoveError(reason)
        self.is_stalled = False
        match move:
            case Place(job, nodes) | Migrate(job, nodes):
                flags = np.zeros((1, len(self.world.nodes)), bool)
                flags[0, list(nodes)] = True
                self.simulator.place(ONLY, np.array([job]), flags)
            case RestartJob(job):
                self.simulator.restart_jobs(ONLY, np.array([job]))
            case RestartNode(node):
                self.simulator.restart_nodes(ONLY, np.array([node]))
            case Wait(until):
                limit = np.array([math.inf if until is None else until], float)
                self.is_stalled = bool(self.simulator.advance(limit)[0])

    def refusal(self, move: Move) -> str | None:
        """Why the move is impossible, or None."""
        match move:
            case Place(job, nodes):
                return self._not_in(QUEUED, job) or self._no_room(job, nodes)
            case Migrate(job, nodes):
                return self._not_in(RUNNING, job) or self._no_room(job, nodes)
            case RestartJob(job):
                return self._not_in(RUNNING, job)
            case RestartNode(node):
                return self._ailment(node, DOWN)
            case Wait(until):
                is_ahead = until is None or until > self.now
                return None if is_ahead else f"It is already minute {self.now:g}."

    def _not_in(self, wanted: int, job: int) -> str | None:
        if not 0 <= job < len(self.world.jobs):
            return f"There is no job number {job}."
        status = self.simulator.status[0, job]
        return None if status == wanted else f"{self.world.jobs[job].name} {STATUSES[status]}."

    def _ailment(self, node: int, *kinds: int) -> str | None:
        if not 0 <= node < len(self.world.nodes):
            return f"There is no node number {node}."
        found = [AILMENTS[kind] for kind in kinds if self.simulator.health[0, kind, node]]
        return f"{self.world.nodes[node].name} {found[0]}." if found else None

    def _no_room(self, job: int, nodes: tuple[int, ...]) -> str | None:
        state, name, span = self.simulator, self.world.jobs[job].name, self.world.jobs[job].span
        if not len(nodes) == len(set(nodes)) == span:
            return f"{name} needs exactly {'one node' if span == 1 else f'{span} different nodes'}."
        current = np.flatnonzero(state.on[0, job]).tolist()
        if set(current) == set(nodes):
            return f"{name} is there already."
        for node in current:
            if reason := self._ailment(node, CUT_OFF):
                return reason
        for node in (node for node in nodes if node not in current):
            if reason := self._ailment(node, *range(len(AILMENTS))):
                return reason
            free = state.capacity[0, node] - state.used[0, node]
            for needed, left, unit in zip(state.need[0, job], free, UNITS, strict=True):
                if needed > left:
                    return (
                        f"{name} needs {needed * SMALLEST:g} {unit}, and "
                        f"{self.world.nodes[node].name} has {left * SMALLEST:g} free."
                    )
        return None


Policy = Callable[[Cluster], Move]
"""Proposes the next move, and leaves the cluster as it is."""


def play(world: World, policy: Policy) -> Cluster:
    """Until every job has finished, or the policy waits for an event that will never come."""
    cluster = Cluster(world)
    while not (cluster.is_complete or cluster.is_stalled):
        cluster.apply(policy(cluster))
    return cluster


def _known(minute: float) -> float | None:
    return None if math.isnan(minute) else float(minute)
