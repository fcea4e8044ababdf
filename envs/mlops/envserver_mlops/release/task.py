"""The tasks: a level's rules, and the prompt that states them."""

from dataclasses import dataclass
from typing import ClassVar

from envserver import Task
from envserver_mlops.release import traffic
from envserver_mlops.release.traffic import METRICS, Experiment, Metric
from envserver_mlops.release.training import KNOBS, MAX_EPOCHS, Knob, Training

FULL_GAIN = 0.9
HARMFUL_REQUESTS = 1_000_000
_REFERENCE_REWARD = 0.7
_TRAIN_VARIANTS = 8
_MODELS = (
    "search ranking",
    "product recommendation",
    "advert selection",
    "news feed",
    "query completion",
    "coupon targeting",
    "video recommendation",
    "job matching",
    "hotel ranking",
    "playlist",
)


@dataclass(frozen=True)
class Rules:
    knobs: tuple[Knob, ...]
    budget: int
    """Epochs, over all runs."""
    noise: float
    """Of one epoch's loss, as a share of the best possible gain."""
    metrics: tuple[Metric, ...]


_LEVELS = {
    1: Rules(KNOBS[:1], budget=70, noise=0.08, metrics=METRICS[:2]),
    2: Rules(KNOBS[:2], budget=120, noise=0.11, metrics=METRICS[:3]),
    3: Rules(KNOBS, budget=170, noise=0.14, metrics=METRICS),
}


class ReleaseTask(Task):
    """It holds no answer: the best settings and the fault are drawn from the episode's seed."""

    former_wording: ClassVar = {
        "wrong side. Then stop.": "wrong side. Then call `submit`.",
    }

    level: int

    @property
    def rules(self) -> Rules:
        return _LEVELS[self.level]

    def training(self, seed: int) -> Training:
        return Training(f"{self.id}/{seed}", self.rules.knobs, self.rules.noise)

    def experiment(self, seed: int, offline_gain: float) -> Experiment:
        return Experiment(f"{self.id}/{seed}", self.rules.metrics, offline_gain)


def all_tasks() -> list[ReleaseTask]:
    return [
        ReleaseTask(
            id=f"release/{level}/{variant}",
            prompt=_prompt(model, rules),
            level=level,
            split="train" if variant < _TRAIN_VARIANTS else "test",
            reference_reward=_REFERENCE_REWARD,
        )
        for level, rules in _LEVELS.items()
        for variant, model in enumerate(_MODELS)
    ]


def _prompt(model: str, rules: Rules) -> str:
    knobs = ", ".join(f"{knob.name} ({knob.low:g} to {knob.high:g})" for knob in rules.knobs)
    limits = "\n".join(f"- {each.name} {each.rule}{_condition(each)}" for each in rules.metrics)
    return f"""\
Train a successor to our {model} model, test it on live traffic, and promote it or roll it back.

Tuning. With `train` and `resume_run`, choose {knobs}. You have {rules.budget} epochs over all \
runs. A run is fully trained at {MAX_EPOCHS} epochs. Validation loss is noisy, and the first few \
epochs can mislead.

Release. `shift_traffic` sends a share of {traffic.REQUESTS_AN_HOUR:,} requests an hour to one \
run, for at most {traffic.MAX_HOURS} hours in all. That ends the tuning, and no other run can be \
tested. A model that is better offline may still fail online. The A/B figures give its change \
from the live model, with an interval. It must have:
{limits}
Call `promote` once every interval is wholly on the right side of its limit, or `roll_back` once \
one is wholly on the wrong side. Then stop.

Score. A decision that the figures do not support in that way earns 0, as does none. Either \
supported decision earns the tested run's true gain in validation loss on the live model, as a \
share of the best possible gain; {FULL_GAIN:.0%} counts in full. If the model breaks a limit, \
the score falls with each request that it served, to 0 at {HARMFUL_REQUESTS:,}."""


def _condition(metric: Metric) -> str:
    if metric.least_percent == 1:
        return ""
    return f", measured only in hours with at least {metric.least_percent}% of the traffic"
