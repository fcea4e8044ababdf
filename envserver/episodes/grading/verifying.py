"""Runs a verifier, and tells a wrong answer from a broken host."""

import asyncio
import logging
import time
import traceback
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from envserver.environment.base import Environment
from envserver.environment.errors import GradingError
from envserver.environment.score import Score
from envserver.environment.task import success_at
from envserver.episodes.execution.calls import describe_refusal
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.host.faults import FILLED_DISK, STALLED
from envserver.episodes.rewards import JudgeError, RewardTracker
from envserver.episodes.services import Services
from envserver.journal.records import End
from envserver.protocol.problems import describe_problems
from envserver.protocol.replies import ScoreReport
from envserver.protocol.text import encodable
from envserver.sandbox import SandboxBrokenError, SandboxError
from envserver.sandbox.errors import is_sandbox_os_error
from envserver.sandbox.stalls import stalled_s
from envserver.toolkit.answers import final_answer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unscored:
    reason: str
    output: str = ""


async def graded(
    live: LiveEnvironment, due: End, tracker: RewardTracker, services: Services
) -> End:
    """The ending that is due, with its verdict."""
    task, faults = live.environment.task, live.faults
    faults.watch_disk(True)
    await faults.check_disk()
    submitted_files = await live.stop_agent()
    async with services.graders.turn():
        started, stalled_before_s = time.monotonic(), stalled_s()
        limit_s = services.limits.with_requested(task.limits).grading_s
        verdict = await grade(live.environment, due.answer, limit_s)
    if stalled_s() > stalled_before_s:
        faults.note(STALLED)
    cause = verdict.reason if isinstance(verdict, Unscored) else verdict.explanation
    had_trouble = await faults.check_disk(cause, verdict.output)
    if isinstance(verdict, Unscored) and had_trouble and faults.agent_filled_disk:
        verdict = Score(0, explanation=FILLED_DISK)
    # No fault can have taken anything from a full reward.
    if faults.reason and (isinstance(verdict, Unscored) or verdict.reward < 1):
        return End(status="error", reason=faults.reason, paid=tracker.paid, answer=due.answer)
    status, reason, score = due.status, due.reason, None
    if isinstance(verdict, Unscored):
        status, reason = "error", encodable(verdict.reason)
    else:
        try:
            score = await tracker.shape(_report_of(verdict), success_at(task))
        except JudgeError as error:
            status, reason = "error", str(error)
    return End(
        status=status,
        reason=reason,
        score=score,
        paid=tracker.paid,
        grader_output=services.journal.blobs.keep(encodable(verdict.output).encode()),
        grading_seconds=time.monotonic() - started,
        cpu_s=live.cpu_s,
        answer=due.answer,
        submitted_files=submitted_files,
    )


def ending_on_filled_disk(tracker: RewardTracker) -> End:
    """For an episode that has left no room to go on, or to be graded."""
    score = _report_of(Score(0, explanation=FILLED_DISK))
    return End(status="truncated", reason=FILLED_DISK, score=score, paid=tracker.paid)


async def grade(environment: Environment[Any], answer: str, limit_s: float) -> Score | Unscored:
    patience = asyncio.timeout(limit_s)
    try:
        async with patience:
            score = await environment.verify(final_answer(answer))
    except SandboxBrokenError as error:
        return Score(0, explanation=str(error))
    except SandboxError as error:
        return Unscored(str(error))
    except GradingError as error:
        return Unscored(str(error), error.output)
    except Exception as error:
        if isinstance(error, OSError) and is_sandbox_os_error(error):
            return Score(0, explanation=describe_refusal(error))
        if patience.expired():
            return Unscored(f"The verifier gave no verdict in {limit_s:g} s (grading_s).")
        logger.exception("The verifier failed.")
        return Unscored(_describe_crash(error), traceback.format_exc())
    if not isinstance(score, Score):
        return Unscored(f"The verifier returned {type(score).__name__}, not a Score.")
    return score


def _report_of(score: Score) -> ScoreReport:
    return ScoreReport(
        reward=score.reward,
        parts=score.parts,
        explanation=encodable(score.explanation),
        integrity=score.integrity,
    )


def _describe_crash(error: Exception) -> str:
    if isinstance(error, ValidationError) and error.title == Score.__name__:
        problems = describe_problems(error.errors())
        # A positional argument is named by its place.
        problems = "reward" + problems[1:] if problems.startswith("0:") else problems
        return f"The verifier gave an invalid score ({problems})."
    return f"The verifier failed with {type(error).__name__}. The journal has the traceback."
