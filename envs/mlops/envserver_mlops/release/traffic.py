"""Simulated traffic: an A/B test of the new model against the live one."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Decision = Literal["promote", "roll_back"]

REQUESTS_AN_HOUR = 100_000
MAX_HOURS = 24
MAX_PERCENT = 50
LOADED_PERCENT = 25
LEAST_REQUESTS = 5_000
_INTERVAL_Z = 2.576
# Less than the interval's, which so always holds the truth: no reward rests on a lucky draw.
_LARGEST_Z = 2.5


@dataclass(frozen=True)
class Metric:
    """Its values are changes from the live model, in percent."""

    name: str
    limit: float
    must_rise: bool
    spread: float
    """The standard deviation of one request."""
    healthy: tuple[float, float]
    faulty: tuple[float, float]
    least_percent: int = 1
    """Hours with less traffic than this do not measure it."""

    def accepts(self, change: float) -> bool:
        return change > self.limit if self.must_rise else change < self.limit

    @property
    def rule(self) -> str:
        return f"{'above' if self.must_rise else 'below'} {self.limit:+g}%"


CONVERSION = Metric("conversion", 0, True, 300, healthy=(4.5, 7), faulty=(-7, -4))
METRICS = (
    CONVERSION,
    Metric("p95_latency", 10, False, 400, healthy=(-4, 4), faulty=(16, 40)),
    Metric("error_rate", 25, False, 1400, healthy=(-10, 5), faulty=(50, 150)),
    Metric("p95_latency_under_load", 10, False, 400, (-4, 4), (25, 60), LOADED_PERCENT),
)


@dataclass(frozen=True)
class Figure:
    metric: Metric
    interval: tuple[float, float] | None
    """None until enough requests have measured it."""

    @property
    def passes(self) -> bool:
        return self.interval is not None and all(map(self.metric.accepts, self.interval))

    @property
    def fails(self) -> bool:
        return self.interval is not None and not any(map(self.metric.accepts, self.interval))

    def __str__(self) -> str:
        if self.interval is None:
            least = self.metric.least_percent
            when = f" in hours with at least {least}% of the traffic" if least > 1 else ""
            return f"{self.metric.name}: too few requests{when}; must be {self.metric.rule}"
        low, high = self.interval
        return (
            f"{self.metric.name}: {(low + high) / 2:+.2f}% [{low:+.2f}, {high:+.2f}]; "
            f"must be {self.metric.rule}"
        )


def supported_decision(figures: Sequence[Figure]) -> Decision | None:
    if any(figure.fails for figure in figures):
        return "roll_back"
    return "promote" if all(figure.passes for figure in figures) else None


def requests_served(hourly_percents: Sequence[int]) -> int:
    return sum(hourly_percents) * REQUESTS_AN_HOUR // 100


class Experiment:
    """In half of the worlds one metric is faulty, however well the model was tuned."""

    def __init__(self, key: str, metrics: Sequence[Metric], offline_gain: float) -> None:
        draw = random.Random(f"{key}/traffic")
        self._key = key
        self.fault = draw.choice(metrics) if draw.random() < 0.5 else None
        self._changes = {
            metric: draw.uniform(*(metric.faulty if metric is self.fault else metric.healthy))
            for metric in metrics
        }
        if self.fault is not CONVERSION:
            self._changes[CONVERSION] *= max(offline_gain, -3)

    @property
    def is_harmful(self) -> bool:
        return not all(metric.accepts(change) for metric, change in self._changes.items())

    def figures(self, hourly_percents: Sequence[int]) -> list[Figure]:
        return [Figure(metric, self._interval(metric, hourly_percents)) for metric in self._changes]

    def _interval(self, metric: Metric, percents: Sequence[int]) -> tuple[float, float] | None:
        """Pools the hours, each weighted by the inverse of its variance."""
        draw = random.Random(f"{self._key}/{metric.name}")
        percents = [percent for percent in percents if percent >= metric.least_percent]
        if requests_served(percents) < LEAST_REQUESTS:
            return None
        weights = [REQUESTS_AN_HOUR * percent * (100 - percent) / 100**2 for percent in percents]
        z = sum(draw.gauss(0, math.sqrt(weight)) for weight in weights) / math.sqrt(sum(weights))
        error = metric.spread / math.sqrt(sum(weights))
        estimate = self._changes[metric] + error * max(-_LARGEST_Z, min(z, _LARGEST_Z))
        # Rounded here, so that the verifier judges by the very figures that were shown.
        low, high = estimate - _INTERVAL_Z * error, estimate + _INTERVAL_Z * error
        return math.floor(low * 100) / 100, math.ceil(high * 100) / 100
