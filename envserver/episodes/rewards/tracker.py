"""One episode's rewards: what its steps are paid ahead, and what it earns in the end."""

import contextlib
import functools
import logging
import math

from envserver.episodes.errors import LabelError
from envserver.episodes.rewards.blend import blend
from envserver.episodes.rewards.effort import Effort
from envserver.episodes.rewards.judge import JudgeError, opinion_of
from envserver.episodes.rewards.settings import EFFORT_PARTS, OWN_PART, RewardSettings
from envserver.journal import Journal, Trajectory
from envserver.journal.records import Intent, Result
from envserver_protocol.replies import ScoreReport

BREAKS = "It breaks the constraint on"
_warn_once = functools.cache(logging.getLogger(__name__).warning)


class RewardTracker:
    """Step rewards are advances on the score, so they change no episode's return."""

    def __init__(self, settings: RewardSettings, journal: Journal, trajectory: Trajectory) -> None:
        self._settings = settings
        self._journal = journal
        self._trajectory_id = trajectory.start.trajectory_id
        self._progress = 0.0
        with contextlib.suppress(LabelError):  # of an episode that is weighed again
            self._progress = settings.progress_in(trajectory.start.labels)
        self._effort = Effort()
        self.paid = 0.0
        self.withholds = False
        """Whether steps are paid nothing, since the task is broken or could not be proven."""
        for step in trajectory.steps:
            if step.result is not None:
                self.count(step.intent, step.result)
                self.paid += step.result.reward

    def count(self, intent: Intent, result: Result) -> None:
        if not self._settings.is_plain:
            self._effort.count(intent, result)

    def pay(self, earned: float | None) -> float:
        """The reward for the step just counted. `earned` is the environment's own running total."""
        if earned is not None and not math.isfinite(earned):
            earned = None
        if self.withholds or (earned is None and not self._settings.step_rewards):
            return 0.0
        shares = self._settings.shares_at(self._progress)
        due = shares["outcome"] * (earned or 0.0)
        if self._settings.step_rewards:
            parts = self._effort.parts(self._settings.budgets)
            due -= sum(shares.get(name, 0) * (1 - part) for name, part in parts.items())
        reward = round(due - self.paid, 12)
        self.paid += reward
        return reward

    async def shape(self, score: ScoreReport, success_at: float) -> ScoreReport:
        """Raises JudgeError."""
        settings, outcome = self._settings, score.reward
        if settings.is_plain:
            return score
        shares = settings.shares_at(self._progress)
        judged = await self._ask_judge(needed=shares.get("judge", 0) > 0)
        measured = {"tests_passed": score.parts.get("tests_passed", outcome)}
        measured |= self._effort.measures() | self._effort.parts(settings.budgets)
        named = measured | {OWN_PART + name: part for name, part in score.parts.items()}

        if score.reaches(success_at):
            for name in (shares.keys() | settings.constraints.keys()) - {
                *named,
                "outcome",
                "judge",
            }:
                _warn_once(f"The rewards' settings name {name}, which a successful episode lacks.")

        broken = [
            name for name, to in settings.constraints.items() if not to.allow(named.get(name))
        ]
        reward = blend(
            settings,
            self._progress,
            {**named, **judged, "outcome": outcome},
            succeeded=score.reaches(success_at),
            success_at=success_at,
        )
        note = f" {BREAKS} {' and '.join(broken)}." if broken else ""
        return ScoreReport(
            reward=0.0 if broken else reward,
            parts=measured | score.parts,
            explanation=(score.explanation + note).strip(),
            integrity=score.integrity,
            outcome=outcome,
            weights=shares,
            judged=judged,
        )

    async def _ask_judge(self, *, needed: bool) -> dict[str, float]:
        if self._settings.judge is None:
            return {}
        trajectory = self._journal.read(self._trajectory_id)
        try:
            return {"judge": await opinion_of(self._settings.judge, trajectory)}
        except JudgeError:
            if needed:
                raise
            return {}


def unshaped(score: ScoreReport) -> ScoreReport:
    """As the verifier gave it."""
    if score.outcome is None:
        return score
    added = {*EFFORT_PARTS, *Effort().measures()}
    return ScoreReport(
        reward=score.outcome,
        parts={name: part for name, part in score.parts.items() if name not in added},
        explanation=score.explanation.partition(BREAKS)[0].strip(),
        integrity=score.integrity,
    )
