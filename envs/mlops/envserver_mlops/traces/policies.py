"""Finds a policy by name, and follows the recorded decisions as one."""

import importlib
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from envserver_mlops.scheduling.baselines import BASELINES
from envserver_mlops.scheduling.cluster import Cluster, Policy
from envserver_mlops.scheduling.moves import Move, Place, Wait
from envserver_mlops.traces.jobs import Attempt
from envserver_mlops.traces.loading import TraceError

_ROUNDING = 2 / 60
"""Minutes by which a start may come early: a record's times and durations are rounded."""


def find_policy(policy: str | Policy, seed: int) -> Policy:
    """A baseline is made afresh, so that each of its runs has the same draws."""
    if not isinstance(policy, str):
        return policy
    if policy in BASELINES:
        return BASELINES[policy](seed)
    module, _, name = policy.rpartition(":")
    if not (module and name):
        raise TraceError(
            f"there is no policy {policy!r}; give {', '.join(BASELINES)} or module:function"
        )
    try:
        function = getattr(importlib.import_module(module.removesuffix(".py")), name)
    except Exception as error:
        raise TraceError(f"the policy {policy!r} does not load: {_one_line(error)}") from error
    if not callable(function):
        raise TraceError(f"the policy {policy!r} is not a function")
    return cast(Policy, function)


def proposal_of(policy: Policy, cluster: Cluster) -> tuple[Move, str | None]:
    """Its move, and why that is impossible if it is. Raises TraceError for a broken policy."""
    before, when = _fingerprint(cluster), f"at minute {cluster.now:g} the policy"
    try:
        move = policy(cluster)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        raise TraceError(f"{when} raised {_one_line(error)} ({place})") from error
    if _fingerprint(cluster) != before:
        raise TraceError(f"{when} changed the cluster; it must only return its move")
    if not isinstance(move, Move):
        raise TraceError(f"{when} returned {move!r:.60}, and not a move such as Place or Wait")
    try:
        return move, cluster.refusal(move)
    except (TypeError, IndexError) as error:
        message = "a job is an index, and its nodes are a tuple of indices"
        raise TraceError(f"{when} returned {move!r:.100}; {message}") from error


class RecordedPolicy:
    """Starts each job where and when it was started, or as soon after as it can run there."""

    def __init__(self, recorded: Sequence[Sequence[Attempt]]) -> None:
        self._recorded = recorded

    def __call__(self, cluster: Cluster) -> Move:
        if due := self.due(cluster):
            return due[0]
        starts = (attempt.start for attempt, _ in self._coming(cluster))
        return Wait(min((start for start in starts if start > cluster.now), default=None))

    def due(self, cluster: Cluster) -> list[Place]:
        """The placements that can be made now, the earliest first."""
        latest = cluster.now + _ROUNDING
        due = sorted(each for each in self._coming(cluster) if each[0].start <= latest)
        moves = (Place(job, attempt.nodes) for attempt, job in due)
        return [move for move in moves if cluster.refusal(move) is None]

    def _coming(self, cluster: Cluster) -> Iterator[tuple[Attempt, int]]:
        """A job that fails more often than was recorded repeats its last attempt."""
        for job in cluster.queued().tolist():
            attempts, failures = self._recorded[job], int(cluster.simulator.failures[0, job])
            yield attempts[min(failures, len(attempts) - 1)], job


def _fingerprint(cluster: Cluster) -> tuple[float, bytes]:
    return cluster.now, cluster.simulator.used.tobytes()


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
