"""Simulated training: noisy curves of validation loss over hidden best hyperparameters."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MAX_EPOCHS = 20
# Distances are in shares of a knob's range, and losses in units of the best possible gain.
_GAINLESS_DISTANCE = 0.2
_DIVERGING_DISTANCE = 0.45
_EARLY_PREFERENCE = 0.2
_UNTRAINED_LOSS = 12.0

Settings = Mapping[str, float]


@dataclass(frozen=True)
class Knob:
    name: str
    low: float
    high: float
    is_logarithmic: bool = True

    def position_of(self, value: float) -> float:
        if self.is_logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def value_at(self, position: float) -> float:
        if self.is_logarithmic:
            return self.low * math.pow(self.high / self.low, position)
        return self.low + (self.high - self.low) * position


LEARNING_RATE = Knob("learning_rate", 1e-5, 0.1)
KNOBS = (LEARNING_RATE, Knob("weight_decay", 1e-5, 0.1), Knob("dropout", 0.0, 0.6, False))


class Training:
    """The same settings give the same expected curve. Each run has its own noise."""

    def __init__(self, key: str, knobs: Sequence[Knob], noise: float) -> None:
        draw = random.Random(f"{key}/training")
        self._key, self._noise = key, noise
        self._best = {knob: draw.uniform(0.12, 0.88) for knob in knobs}
        self._gain = draw.uniform(0.03, 0.06)
        self.live_loss = draw.uniform(0.35, 0.7)

    def diverges(self, settings: Settings) -> bool:
        return self._offset(LEARNING_RATE, settings) > _DIVERGING_DISTANCE

    def gain(self, settings: Settings, epochs: int) -> float:
        """The true gain on the live model, as a share of the best possible: at most 1."""
        if self.diverges(settings):
            return -_UNTRAINED_LOSS
        shortfall = _UNTRAINED_LOSS * (math.exp(-epochs / 3.5) - math.exp(-MAX_EPOCHS / 3.5))
        for knob in self._best:
            offset = self._offset(knob, settings)
            if knob is LEARNING_RATE:
                # As in real training, short runs favour too high a rate.
                shortfall += _penalty(offset - _EARLY_PREFERENCE * math.exp(-epochs / 2))
            else:
                # Regularisation shows only as the model begins to fit.
                shortfall += _penalty(offset) * (1 - math.exp(-epochs / 3))
        return 1 - shortfall

    def measured_loss(self, run: int, settings: Settings, epoch: int) -> float:
        if self.diverges(settings):
            return math.nan
        # Drawn by run and epoch, so that resuming a run continues the curve it would have had.
        noise = random.Random(f"{self._key}/run {run}/epoch {epoch}").gauss(0, self._noise)
        return self.live_loss - self._gain * (self.gain(settings, epoch) + noise)

    def _offset(self, knob: Knob, settings: Settings) -> float:
        return knob.position_of(settings[knob.name]) - self._best[knob]


def _penalty(offset: float) -> float:
    """Quadratic near the best value, linear far from it, and 1 at the gainless distance."""
    return math.sqrt(1 + 3 * (offset / _GAINLESS_DISTANCE) ** 2) - 1
