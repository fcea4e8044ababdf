"""Intervals by the method of batch means, since neighbours in a queue are not independent."""

import math
from dataclasses import dataclass

import numpy as np

from envserver_mlops.scheduling.arrays import Array

LEAST_JOBS = 25
_STUDENT_T = {5: 2.776, 10: 2.262}
"""The 97.5th percentile, by the number of batches."""


@dataclass(frozen=True)
class Ratio:
    """A sum over jobs divided by another. Both arrays are in order of arrival."""

    amounts: Array
    weights: Array

    @classmethod
    def mean(cls, values: object) -> "Ratio":
        amounts = np.asarray(values, float)
        return cls(amounts, np.ones(len(amounts)))

    @property
    def value(self) -> float:
        return float(self.amounts.sum() / self.weights.sum())

    @property
    def influences(self) -> Array:
        """What each job adds to the error of the value, to first order."""
        return np.asarray((self.amounts - self.value * self.weights) / self.weights.sum())


def batches_for(jobs: int) -> int:
    """Few and long, so that little of a backlog is carried from one into the next."""
    return 0 if jobs < LEAST_JOBS else 5 if jobs < 1000 else 10


def interval(value: float, influences: Array) -> tuple[float, float] | None:
    """At 95%. None for too few jobs."""
    if not (batches := batches_for(len(influences))):
        return None
    sums = [batch.sum() for batch in np.array_split(influences, batches)]
    margin = _STUDENT_T[batches] * math.sqrt(batches) * float(np.std(sums, ddof=1))
    # Rounded, or the dust of floats could make two equal schedules differ.
    return round(value - margin, 6), round(value + margin, 6)
