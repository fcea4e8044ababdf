"""The constants of the simulation, and the objective that a schedule is judged by."""

from typing import NamedTuple

LOAD_LIMIT = 0.9
"""Of a node's CPUs or memory. GPUs may all be used."""
GRACE = 10
"""Minutes that a node may stay above the limit. Each minute below it wins one back."""
PATIENCE = 45
"""Minutes from its arrival, after which a queued job is starving."""
PAUSE = 3
"""Minutes that a job loses by a migration or a restart."""
LEAK_PERIOD = 5
WARNING = 12
"""Minutes for which a node reports errors before it fails."""
ABANDONMENT = 1000
"""The fixed part of the penalty for a job that never finishes."""
PAR = 0.8
"""The score of the best baseline."""


class Totals(NamedTuple):
    """The objectives. Less is better in each."""

    job_minutes: float
    """From arrival to finish, over all jobs."""
    starved_minutes: float
    idle_minutes: float
    """Of nodes that have a job, times the share of them that is unused."""
    dollars: float
    failures: float
    overload_minutes: float
    """Of nodes above the limit, past their grace."""

    @property
    def penalty(self) -> float:
        return sum(weight * total for weight, total in zip(WEIGHTS, self, strict=True))


WEIGHTS = Totals(
    job_minutes=1, starved_minutes=2, idle_minutes=0.5, dollars=6, failures=30, overload_minutes=20
)
