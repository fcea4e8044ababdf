"""Measures us and a peer in turns, so that a change in the machine's load falls on both."""

import functools
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

Round = Callable[[], Awaitable[int]]
"""Does some work, and says how many units of it."""
TimedRound = Callable[[], Awaitable[float]]
"""Does some work, and gives the seconds for one unit."""


@dataclass(frozen=True)
class Comparison:
    """The cost of one unit of work in each round, which is in seconds unless it is a size."""

    ours: list[float]
    peer: list[float]

    def summary(self, *, as_rate: bool) -> str:
        if as_rate:
            return self.in_unit("a second", lambda seconds: 1 / seconds)
        return self.in_unit("ms", lambda seconds: 1000 * seconds)

    def in_unit(self, unit: str, convert: Callable[[float], float] = float) -> str:
        ours, peer = list(map(convert, self.ours)), list(map(convert, self.peer))
        ratios = [mine / theirs for mine, theirs in zip(ours, peer, strict=True)]
        return (
            f"{statistics.median(ours):.4g} {unit} against {statistics.median(peer):.4g}: "
            f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
        )


async def compare(ours: Round, peer: Round, rounds: int) -> Comparison:
    timed = functools.partial(_seconds_a_unit, ours), functools.partial(_seconds_a_unit, peer)
    return await compare_times(*timed, rounds)


async def compare_times(ours: TimedRound, peer: TimedRound, rounds: int) -> Comparison:
    await ours()  # neither side is timed with cold caches
    await peer()
    comparison = Comparison([], [])
    for _ in range(rounds):
        comparison.ours.append(await ours())
        comparison.peer.append(await peer())
    return comparison


async def _seconds_a_unit(work: Round) -> float:
    started = time.perf_counter()
    units = await work()
    return (time.perf_counter() - started) / units
