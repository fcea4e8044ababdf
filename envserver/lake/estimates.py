"""Estimates with 95% intervals. A task is one trial, since the episodes of one task are alike."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Z_95 = 1.96


@dataclass(frozen=True)
class PassRate:
    k: int
    value: float
    low: float
    high: float


def ks_up_to(size: int) -> list[int]:
    """The powers of two, and `size` itself."""
    return sorted({size, *(2**power for power in range(size.bit_length()))} - {0})


def pass_at(k: int, tries_and_passes: Iterable[tuple[int, int]]) -> PassRate | None:
    """The chance that one of k tries succeeds, over the tasks that have k tries.

    The interval is Wilson's. That errs on the wide side, and unlike a bootstrap it stays open when
    every task passes.
    """
    chances = [
        1 - math.comb(tries - passes, k) / math.comb(tries, k)
        for tries, passes in tries_and_passes
        if tries >= k
    ]
    if not chances:
        return None
    rate, weight = statistics.fmean(chances), Z_95**2 / len(chances)
    middle = (rate + weight / 2) / (1 + weight)
    spread = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return PassRate(k, rate, max(0.0, middle - spread), min(1.0, middle + spread))


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Of their mean, by Bonett and Price's method: one more task gains, and one more loses.

    Without those two, a few tasks that all agree would seem to leave no doubt. They differ by a
    whole reward, or by more if a real task does. Small differences, such as a length penalty's, say
    nothing of how often a task that was not sampled goes from a pass to a failure.
    """
    largest = max(1.0, *map(abs, differences))
    padded = [*differences, largest, -largest]
    middle = statistics.fmean(padded)
    variance = statistics.fmean((each - middle) ** 2 for each in padded)
    spread = Z_95 * math.sqrt(variance / len(padded))
    return max(-largest, middle - spread), min(largest, middle + spread)
