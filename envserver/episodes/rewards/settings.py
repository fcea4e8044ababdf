"""The file that `--rewards` names."""

import itertools
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from envserver.episodes.errors import LabelError, ResumeError
from envserver.llm.address import URL_PATTERN
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems

HEAVIEST = 1_000_000
OWN_PART = "verifier."
HIDDEN = "***"
_CREDENTIALS = re.compile(r"(?<=//)[^/]*(?=@)|(?<=\?).+")
EFFORT_PARTS = ("steps", "edits", "run_time", "recovery")
PARTS = ("outcome", "tests_passed", *EFFORT_PARTS, "judge")
MEASURES = ("tests_passed", "steps_used", "edits_used", "run_time_s", "repeats")


def _as_points(given: Any) -> Any:
    points = given if isinstance(given, list) else [(0, given)]
    for point in points:
        match point:
            case [int() | float() as progress, int() | float() as weight]:
                if not (0 <= progress <= 1 and 0 <= weight <= HEAVIEST):
                    raise ValueError(f"progress is from 0 to 1, and a weight from 0 to {HEAVIEST}")
            case _:
                raise ValueError("expected a number, or points such as [[0, 0.3], [1, 0]]")
    if any(first[0] >= second[0] for first, second in itertools.pairwise(points)):
        raise ValueError("the points' progress must rise")
    return points


Positive = Annotated[float, Field(gt=0)]
Schedule = Annotated[list[tuple[float, float]], Field(min_length=1), BeforeValidator(_as_points)]
"""A weight at some points of training, with straight lines between them."""


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Budgets(_Table):
    """A part falls from 1 to 0 as its budget is used."""

    steps: Positive = 100
    edits: Positive = 20
    run_time: Positive = 60


class Bounds(_Table):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError("expected { min = N }, { max = N } or both")
        return given

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and not self.allow(self.min):
            raise ValueError("min is above max")
        return self

    def allow(self, value: float | None) -> bool:
        if value is None:
            return self.min is None
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)


class Judge(_Table):
    url: str = Field(pattern=URL_PATTERN)
    model: str
    rubric: str
    key_variable: str | None = None
    """The name of the variable that holds the API key."""


class RewardSettings(_Table):
    format: Literal[1] = 1
    step_rewards: bool = False
    weights: dict[str, Schedule] = {}
    budgets: Budgets = Budgets()
    constraints: dict[str, Bounds] = {}
    judge: Judge | None = None

    @property
    def is_plain(self) -> bool:
        return not (self.weights.keys() - {"outcome"} or self.constraints or self.judge)

    def shares_at(self, progress: float) -> dict[str, float]:
        """The weights, scaled to add up to 1."""
        weights = {name: _value_at(points, progress) for name, points in self.weights.items()}
        weights = {"outcome": 1.0} | weights
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def least_outcome_share(self) -> float:
        """Over all of training. Between two points of the schedules it moves only one way."""
        moments = {0.0, *(moment for points in self.weights.values() for moment, _ in points)}
        return min(self.shares_at(moment)["outcome"] for moment in moments)

    def for_journal(self) -> dict[str, Any]:
        """Without the password and the query of the judge's address, which may be keys."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        if self.judge is not None:
            fields["judge"]["url"] = _CREDENTIALS.sub(HIDDEN, self.judge.url)
        return fields

    def replaced_by(self, recorded: dict[str, Any]) -> "RewardSettings":
        """An earlier episode's. What its journal hides is taken from these. Raises ResumeError."""
        if (judge := recorded.get("judge")) and HIDDEN in judge["url"]:
            if self.judge is None or _CREDENTIALS.sub(HIDDEN, self.judge.url) != judge["url"]:
                raise ResumeError(
                    f"The episode's judge is at {judge['url']}, and the rest of that address is "
                    "not recorded. Serve with --rewards that name the same judge."
                )
            recorded = recorded | {"judge": judge | {"url": self.judge.url}}
        try:
            return RewardSettings.model_validate(recorded)
        except ValidationError as error:
            problems = describe_problems(error.errors())
            raise ResumeError(f"The episode's rewards cannot be used here: {problems}.") from error

    def progress_in(self, labels: Mapping[str, Any]) -> float:
        """Raises LabelError."""
        if all(len(points) == 1 for points in self.weights.values()):
            return 0.0
        progress = labels.get("progress", 0.0)
        if type(progress) not in (int, float) or not 0 <= progress <= 1:
            raise LabelError(
                f"The label `progress` sets the rewards' weights, and must be a number from 0 to "
                f"1, not {progress!r:.40}."
            )
        return float(progress)

    @model_validator(mode="before")
    @classmethod
    def _join_dotted_names(cls, given: dict[str, Any]) -> dict[str, Any]:
        """TOML reads `verifier.runs` as a table."""
        for table in (given.get("weights"), given.get("constraints")):
            if isinstance(table, dict) and isinstance(table.get("verifier"), dict):
                table |= {OWN_PART + name: each for name, each in table.pop("verifier").items()}
        return given

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        for title, known in {"weights": PARTS, "constraints": MEASURES}.items():
            for name in getattr(self, title):
                if name not in known and not name.startswith(OWN_PART):
                    choices = ", ".join((*known, f"{OWN_PART}NAME"))
                    raise ValueError(f"[{title}] has the unknown {name!r}; choose from {choices}")
        if any(weight == 0 for _, weight in self.weights.get("outcome", ())):
            raise ValueError("the weight of `outcome` must stay above 0")
        if "judge" in self.weights and self.judge is None:
            raise ValueError("the weight of `judge` needs a [judge] table")
        if self.judge and self.judge.key_variable and self.judge.key_variable not in os.environ:
            raise ValueError(f"the judge's variable {self.judge.key_variable} is not set")
        return self


PLAIN = RewardSettings()


def read_reward_settings(path: Path | None) -> RewardSettings:
    if path is None:
        return PLAIN
    try:
        text = Path(os.path.expanduser(path)).read_text("utf-8-sig")
        return RewardSettings.model_validate(tomllib.loads(text))
    except OSError as error:
        raise EnvserverError(f"{path}: cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        raise EnvserverError(f"{path}: {describe_problems(error.errors())}.") from error
    except (ValueError, RecursionError) as error:
        raise EnvserverError(f"{path}: is not TOML in UTF-8: {error}.") from error


def _value_at(points: list[tuple[float, float]], progress: float) -> float:
    for (start, first), (end, second) in itertools.pairwise(points):
        if progress <= end:
            return first + (second - first) * max(progress - start, 0) / (end - start)
    return points[-1][1]
