"""A cluster as a model meets it: by name, with a log, and with waits that skip dull events."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from envserver_mlops.scheduling.arrays import DONE, DOWN, QUEUED, RUNNING, UNSEEN, Array
from envserver_mlops.scheduling.cluster import Cluster
from envserver_mlops.scheduling.moves import (
    ImpossibleMoveError,
    Migrate,
    Move,
    Place,
    RestartJob,
    RestartNode,
    Wait,
)
from envserver_mlops.scheduling.reports import metrics_of, minute, node_line, overview
from envserver_mlops.scheduling.rules import LOAD_LIMIT, WARNING
from envserver_mlops.scheduling.world import World

# What is logged as each of a node's conditions begins and ends.
NODE_NEWS = (
    ("is down", "is up again"),
    ("has a full disk", "has disk space again"),
    ("is cut off from the network", "is reachable again"),
    (f"reports hardware errors, and will fail in {WARNING} minutes", None),
    (f"is above {LOAD_LIMIT:.0%}", f"is within {LOAD_LIMIT:.0%} again"),
)


class Console:
    def __init__(self, world: World, moves: Iterable[Move] = ()) -> None:
        self.cluster = Cluster(world)
        self.log: list[str] = []
        self._status = np.full(len(world.jobs), UNSEEN)
        self._on = self.cluster.simulator.on[0].copy()
        self._conditions = np.zeros((len(NODE_NEWS), len(world.nodes)), bool)
        self._note_changes()
        for move in moves:
            self.do(move)

    def job_named(self, name: str) -> int:
        """Jobs to come are as unknown as those that never will."""
        for index, job in enumerate(self.cluster.world.jobs):
            if job.name == name and self._status[index] != UNSEEN:
                return index
        raise ImpossibleMoveError(f"No job named {name!r} has arrived.")

    def nodes_named(self, names: Sequence[str]) -> tuple[int, ...]:
        known = [node.name for node in self.cluster.world.nodes]
        for name in names:
            if name not in known:
                raise ImpossibleMoveError(f"No node is named {name!r}.")
        return tuple(map(known.index, names))

    def overview(self, *, brief: bool = False) -> str:
        return overview(self.cluster, brief=brief)

    def metrics(self) -> str:
        return metrics_of(self.cluster)

    def node_lines(self, nodes: Sequence[int]) -> list[str]:
        return [node_line(self.cluster, node) for node in nodes]

    def log_about(self, name: str) -> list[str]:
        """All of it for no name."""
        return [
            line
            for line in self.log
            if not name or re.search(rf" {re.escape(name)}(?![^ ,])", line)
        ]

    def do(self, move: Move) -> list[str]:
        """Gives what it added to the log. Raises ImpossibleMoveError."""
        logged = len(self.log)
        if not isinstance(move, Wait):
            self.cluster.apply(move)
            self._write(self._described(move))
            self._note_changes()
        elif reason := self.cluster.refusal(move):
            raise ImpossibleMoveError(reason)
        else:
            self._wait(move)
        return self.log[logged:]

    def _wait(self, wait: Wait) -> None:
        cluster = self.cluster
        until = math.inf if wait.until is None else wait.until
        while not cluster.is_complete and cluster.now < until:
            cluster.apply(wait)
            calls_for_action = self._note_changes()
            if cluster.is_stalled or (calls_for_action and wait.until is None):
                return

    def _note_changes(self) -> bool:
        """Log them, and say whether a scheduler could have something to do now."""
        cluster, state = self.cluster, self.cluster.simulator
        conditions = np.vstack([state.health[0], state.is_hot()])
        for line in (*self._node_news(conditions), *self._job_news()):
            self._write(line)
        has_alarm = (conditions & ~self._conditions).any() or conditions[-1].any()
        has_arrival = ((state.status[0] == QUEUED) & (self._status != QUEUED)).any()
        has_freed = (self._conditions & ~conditions).any() or (state.status != self._status).any()
        self._status, self._on = state.status[0].copy(), state.on[0].copy()
        self._conditions = conditions
        queued = cluster.queued()
        can_start = (cluster.fitting(queued).sum(1) >= state.span[0, queued]).any()
        return bool(has_alarm or has_arrival or (has_freed and can_start))

    def _node_news(self, conditions: Array) -> Iterator[str]:
        for kind, node in np.argwhere(conditions != self._conditions):
            if news := NODE_NEWS[kind][0 if conditions[kind, node] else 1]:
                yield f"{self.cluster.world.nodes[node].name} {news}"

    def _job_news(self) -> Iterator[str]:
        state = self.cluster.simulator
        for job in np.flatnonzero(state.status[0] != self._status):
            name, status = self.cluster.world.jobs[job].name, state.status[0, job]
            if status == DONE:
                yield f"{name} finished"
            elif self._status[job] == UNSEEN:
                yield f"{name} arrived"
            elif self._status[job] == RUNNING:
                is_down = (self._on[job] & state.health[0, DOWN]).any()
                cause = "with its node" if is_down else "out of memory"
                yield f"{name} failed {cause}, and is queued again"

    def _described(self, move: Place | Migrate | RestartJob | RestartNode) -> str:
        world = self.cluster.world
        if isinstance(move, RestartNode):
            return f"{world.nodes[move.node].name} restarted"
        name = world.jobs[move.job].name
        if isinstance(move, RestartJob):
            return f"{name} restarted"
        nodes = ", ".join(world.nodes[node].name for node in move.nodes)
        return f"{name} {'started on' if isinstance(move, Place) else 'moved to'} {nodes}"

    def _write(self, line: str) -> None:
        self.log.append(f"[{minute(self.cluster.now)}] {line}")
