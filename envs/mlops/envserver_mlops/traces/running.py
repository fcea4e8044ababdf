"""Runs a trace under a policy, or under its record with a policy proposing beside it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from envserver_mlops.scheduling.arrays import CPUS, Array
from envserver_mlops.scheduling.cluster import Cluster, JobResult, Policy
from envserver_mlops.scheduling.moves import Move, Place, Wait
from envserver_mlops.traces.loading import Trace, TraceError
from envserver_mlops.traces.policies import RecordedPolicy, proposal_of

Verdict = Literal["same", "other nodes", "earlier", "later"]
SAME_TIME = 1
"""Minutes within which two starts agree: a real scheduler takes a moment to act."""


@dataclass(frozen=True)
class Choice:
    """When and where a job was started, or was proposed to be."""

    start: float
    nodes: tuple[str, ...]

    @classmethod
    def of(cls, move: Place, cluster: Cluster) -> "Choice":
        names = tuple(cluster.world.nodes[node].name for node in sorted(move.nodes))
        return cls(cluster.now, names)


@dataclass(frozen=True)
class Run:
    """Each array has an entry for each job."""

    jobs: list[JobResult]
    first_choices: list[Choice]
    busy_minutes: Array
    """Of nodes that had a job, from this job's arrival to the next one's."""
    used_minutes: Array
    """Those, times the share of the node that was in use."""
    refusals: list[str]


def verdict_on(choice: Choice | None, reference: Choice) -> Verdict:
    if choice is None or choice.start > reference.start + SAME_TIME:
        return "later"
    if choice.start < reference.start - SAME_TIME:
        return "earlier"
    return "same" if choice.nodes == reference.nodes else "other nodes"


def run(trace: Trace, policy: Policy) -> Run:
    """An impossible move is noted, and costs the time until the next event.

    Raises TraceError if a job never finishes: leaving out the hard ones would look like a gain.
    """
    cluster, refusals = Cluster(trace.world), []
    choices: dict[int, Choice] = {}
    history = [(0.0, 0.0, 0.0)]
    horizon, moves_at_once = _horizon(trace), 0
    while not (cluster.is_complete or cluster.is_stalled or cluster.now > horizon):
        move, refusal = proposal_of(policy, cluster)
        if refusal:
            refusals.append(f"at minute {cluster.now:g}, {refusal}")
        elif isinstance(move, Place):
            choices.setdefault(int(move.job), Choice.of(move, cluster))
        then, busy_minutes, _ = history[-1]
        busy_nodes = np.count_nonzero(cluster.simulator.used[0, :, CPUS])
        cluster.apply(Wait() if refusal else move)
        moves_at_once += 1
        if cluster.now > then:
            busy_minutes += busy_nodes * (cluster.now - then)
            history.append((cluster.now, busy_minutes, cluster.totals.idle_minutes))
            moves_at_once = 0
        if moves_at_once > 10 * (len(trace.world.jobs) + len(trace.world.nodes)):
            raise TraceError(f"at minute {then:g} the policy never waits; its last move: {move}")

    jobs = cluster.results()
    if left := [job.name for job in jobs if job.finish is None]:
        reason = f"; its last impossible move was {refusals[-1]}" if refusals else ""
        raise TraceError(
            f"the policy leaves {len(left)} of {len(jobs)} jobs unfinished, "
            f"such as {left[0]!r:.60}{reason}"
        )
    times, busy, idle = np.array(history).T
    edges = [*(job.arrival for job in trace.world.jobs), cluster.now]
    busy, used = (np.diff(np.interp(edges, times, total)) for total in (busy, busy - idle))
    return Run(jobs, [choices[job] for job in range(len(jobs))], busy, used, refusals)


class Shadow:
    """Plays the record, and before each move asks the policy what it would do."""

    def __init__(self, trace: Trace, policy: Policy) -> None:
        self._record, self._policy = RecordedPolicy(trace.recorded), policy
        self.proposals: dict[int, Choice] = {}
        """The first for each job, made before the record started it."""
        self.refusals: list[str] = []
        self._started: set[int] = set()

    def next_move(self, cluster: Cluster) -> Move:
        proposal, refusal = proposal_of(self._policy, cluster)
        move = self._record(cluster)
        if refusal:
            self.refusals.append(f"at minute {cluster.now:g}, {refusal}")
        elif isinstance(proposal, Place) and proposal.job not in self._started:
            self.proposals.setdefault(int(proposal.job), Choice.of(proposal, cluster))
            # A record does not order the starts of one moment, so the policy's order is taken.
            due = self._record.due(cluster)
            move = next((each for each in due if each.job == proposal.job), move)
        if isinstance(move, Place):
            self._started.add(move.job)
        return move


def _horizon(trace: Trace) -> float:
    """Well after every job could have run in turn on the slowest node."""
    world = trace.world
    times = [job.arrival for job in world.jobs] + [fault.end for fault in world.faults]
    last = max(times + [attempts[-1].start for attempts in trace.recorded])
    work = sum(job.duration for job in world.jobs) / min(node.speed for node in world.nodes)
    return last + 10 * work + 24 * 60
