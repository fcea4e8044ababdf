"""Runs a verifier, and turns its verdict into the episode's ending."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from envserver.answers.reasoning import final_answer
from envserver.environment.base import Environment
from envserver.environment.score import Score, normalised
from envserver.episodes.blame import Blame, Consequence, Phase, blame
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.history import zero_score
from envserver.episodes.host.faults import FILLED_DISK, STALLED
from envserver.episodes.rewards import JudgeError
from envserver.journal.records import End
from envserver.sandbox.stalls import stalled_s
from envserver_protocol.replies import ScoreReport
from envserver_protocol.text import encodable

Objection = Callable[[], Awaitable[End | None]]
"""Waits for the proof of the task. Gives the ending that takes the place of any verdict, if any."""


async def graded(
    runner: EpisodeRunner, live: LiveEnvironment, pending: End, objection: Objection | None = None
) -> End:
    """The pending ending, with its verdict. One that has a score already has forfeited."""
    faults, rewards, services = runner.faults, runner.rewards, runner.services
    faults.watch_disk(True)
    await faults.check_disk()
    submitted_files = await live.stop_agent()
    unscored = await objection() if objection else None
    if unscored and not unscored.broken_task and faults.agent_filled_disk:
        # That has spoilt the proof too, and must be no way to escape a low score.
        pending = pending.model_copy(update={"score": zero_score(FILLED_DISK)})
    elif unscored:
        kept = {"paid": rewards.paid, "answer": pending.answer, "submitted_files": submitted_files}
        return unscored.model_copy(update=kept)
    async with services.graders.turn():
        started, stalled_before_s = time.monotonic(), stalled_s()
        verdict: Score | Blame
        if pending.score is None:
            with runner.user.grading():
                verdict = await verify(
                    live.environment, pending.answer, runner.spec.limits.grading_s
                )
        else:
            verdict = Score(0, explanation=pending.score.explanation)
    if stalled_s() > stalled_before_s:
        faults.note(STALLED)
    cause = verdict.message if isinstance(verdict, Blame) else verdict.explanation
    had_trouble = await faults.check_disk(cause, verdict.output)
    if isinstance(verdict, Blame) and had_trouble and faults.agent_filled_disk:
        verdict = Score(0, explanation=FILLED_DISK)
    # No fault can have taken anything from a full reward.
    if faults.reason and (isinstance(verdict, Blame) or verdict.reward < 1):
        return End(status="error", reason=faults.reason, paid=rewards.paid, answer=pending.answer)
    status, reason, score = pending.status, pending.reason, None
    if isinstance(verdict, Blame):
        status, reason = "error", encodable(verdict.message)
    else:
        try:
            score = await rewards.shape(_report_of(verdict), runner.spec.success_at)
        except JudgeError as error:
            status, reason = "error", str(error)
    return End(
        status=status,
        reason=reason,
        score=score,
        paid=rewards.paid,
        grader_output=services.journal.blobs.keep(encodable(verdict.output).encode()),
        grading_seconds=time.monotonic() - started,
        cpu_s=live.cpu_s,
        answer=pending.answer,
        submitted_files=submitted_files,
    )


async def ending_on_filled_disk(
    runner: EpisodeRunner, unscored: End, objection: Objection | None
) -> End | None:
    """In place of `unscored`, if the agent's own files left no room to go on or to be graded."""
    if not (
        await runner.faults.check_disk(unscored.reason or "") and runner.faults.agent_filled_disk
    ):
        return None
    await runner.clear()
    if objection and (ending := await objection()) and ending.broken_task:
        return ending
    score = zero_score(FILLED_DISK)
    return End(status="truncated", reason=FILLED_DISK, score=score, paid=runner.rewards.paid)


async def verify(environment: Environment[Any], answer: str, limit_s: float) -> Score | Blame:
    """A `Blame` leaves the episode unscored."""
    patience = asyncio.timeout(limit_s)
    try:
        async with patience:
            score = await environment.verify(final_answer(answer))
    except Exception as error:
        if patience.expired():
            late = f"The verifier gave no verdict in {limit_s:g} s (grading_s)."
            return Blame(Consequence.UNSCORED, late)
        found = blame(error, Phase.VERIFY)
        if found.consequence is Consequence.ZERO:
            return Score(0, explanation=found.message)
        return replace(found, error=error)
    if not isinstance(score, Score):
        wrong = f"The verifier returned {type(score).__name__}, not a Score."
        return Blame(Consequence.UNSCORED, wrong)
    try:
        return normalised(score, environment.reward_range)
    except ValueError as error:
        return Blame(Consequence.UNSCORED, f"The verifier gave an invalid score ({error}).")


def _report_of(score: Score) -> ScoreReport:
    return ScoreReport(
        reward=score.reward,
        parts=score.parts,
        explanation=encodable(score.explanation),
        integrity=score.integrity,
    )
