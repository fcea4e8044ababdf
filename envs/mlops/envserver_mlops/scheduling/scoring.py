"""Scores a schedule against the best baseline in the same world."""

from dataclasses import dataclass
from functools import lru_cache

from envserver import Score
from envserver_mlops.scheduling.baselines import BASELINES
from envserver_mlops.scheduling.cluster import Cluster, Policy, play
from envserver_mlops.scheduling.moves import Move, Wait
from envserver_mlops.scheduling.rules import GRACE, LOAD_LIMIT, PAR, Totals
from envserver_mlops.scheduling.world import World


@dataclass(frozen=True)
class Run:
    totals: Totals
    moves: tuple[Move, ...]
    """Its waits are joined, each to the minute of the next action."""


def record(world: World, policy: Policy) -> Run:
    moves: list[Move] = []
    acted_at = 0.0

    def recorded(cluster: Cluster) -> Move:
        nonlocal acted_at
        if not isinstance(move := policy(cluster), Wait):
            moves.extend([Wait(cluster.now), move] if cluster.now > acted_at else [move])
            acted_at = cluster.now
        return move

    return Run(play(world, recorded).totals, tuple(moves))


@lru_cache(maxsize=1024)
def best_baseline(world: World) -> Run:
    runs = (record(world, make(0)) for make in BASELINES.values())
    return min(runs, key=lambda run: run.totals.penalty)


def earned_by(cluster: Cluster) -> float:
    """Each finished job adds its part of twice par, and the best baseline's penalty takes par away.

    So this is the score, once all jobs have finished within the constraint.
    """
    finished = 1 - cluster.unfinished / len(cluster.world.jobs)
    ratio = cluster.totals.penalty / best_baseline(cluster.world).totals.penalty
    return min(max(PAR * (2 * finished - ratio), -1), 1)


def final_score(cluster: Cluster) -> Score:
    """Jobs that are running go on to their end, but no more are started."""
    while len(cluster.running()):
        cluster.apply(Wait())
    totals, best = cluster.totals, best_baseline(cluster.world).totals
    parts = {**totals._asdict(), "penalty": totals.penalty, "baseline_penalty": best.penalty}
    parts["unfinished_jobs"] = cluster.unfinished
    if cluster.unfinished:
        return Score(0, parts, f"{cluster.unfinished} of the jobs never finished.")
    # Baselines overload a node only with a recorded job that is too large for the limit.
    if totals.overload_minutes > best.overload_minutes + 1e-6:
        return Score(0, parts, f"A node stayed above {LOAD_LIMIT:.0%} for over {GRACE} minutes.")
    summary = f"The penalty is {totals.penalty:.1f}, and the best baseline's is {best.penalty:.1f}."
    return Score(max(earned_by(cluster), 0), parts, summary)
