"""Sums up a run. Unscored episodes are counted, and left out of every mean."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from envserver.lake.estimates import PassRate, ks_up_to, pass_at
from envserver.llm.completions import UNPARSED
from envserver.rollout.policy import Rollout
from envserver_protocol.replies import Status

CALLS_IN_TEXT = (
    "Replies with a tool call left in the text: {}. Start the endpoint with the model's "
    "--tool-call-parser, and vLLM also with --enable-auto-tool-choice. llama.cpp needs a chat "
    "template that writes calls as the model does."
)
CUT_REPLIES = (
    "Replies cut at the length limit: {}. Raise --sampling max_tokens=N, or the endpoint's context "
    "length."
)
UNPARSED_REPLIES = (
    "Replies that the endpoint could not parse: {}. Check that its chat template is the model's."
)


@dataclass(frozen=True)
class Outcome:
    """A rollout without its conversation, so that a long run needs little memory."""

    task_id: str
    trajectory_id: str | None
    status: Status
    reward: float | None
    explanation: str
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cpu_s: float = 0.0
    success: bool = False
    calls_in_text: int = 0
    cut_replies: int = 0
    broken_task: bool = False
    unparsed_replies: int = 0


@dataclass(frozen=True)
class Summary:
    run: str
    """Its label in the lake."""
    split: str | None
    """None if the tasks were chosen by their ids alone."""
    episodes: int
    mean_reward: float | None
    unscored: int
    broken_tasks: list[str]
    """The ids of those that were played. Their episodes are among the unscored."""
    seconds: float
    pass_at_k: list[PassRate]
    prompt_tokens: int
    completion_tokens: int
    cpu_s: float
    backend: str | None
    calls_in_text: int
    """Replies with a tool call that the endpoint did not parse."""
    cut_replies: int
    unparsed_replies: int
    hints: list[str]
    """What to do about those three."""
    outcomes: list[Outcome]


def outcome_of(rollout: Rollout) -> Outcome:
    calls = rollout.model_calls
    return Outcome(
        rollout.task_id,
        rollout.trajectory_id,
        rollout.status,
        rollout.reward,
        rollout.explanation,
        prompt_tokens=sum(call.prompt_tokens or 0 for call in calls),
        completion_tokens=sum(call.completion_tokens or 0 for call in calls),
        cpu_s=rollout.cpu_s,
        success=rollout.success,
        calls_in_text=rollout.calls_in_text,
        cut_replies=sum(call.finish_reason == "length" for call in calls),
        broken_task=rollout.broken_task,
        unparsed_replies=sum(call.finish_reason == UNPARSED for call in calls),
    )


def summarize(
    groups: Sequence[Sequence[Outcome]],
    *,
    run: str,
    split: str | None,
    seconds: float,
    backend: str | None,
) -> Summary:
    outcomes = [outcome for group in groups for outcome in group]
    rewards = [each.reward for each in outcomes if each.reward is not None]
    scored = [[each.success for each in group if each.reward is not None] for group in groups]
    tallies = [(len(successes), sum(successes)) for successes in scored]
    ks = ks_up_to(max(map(len, groups)))
    calls_in_text = sum(outcome.calls_in_text for outcome in outcomes)
    cut_replies = sum(outcome.cut_replies for outcome in outcomes)
    unparsed = sum(outcome.unparsed_replies for outcome in outcomes)
    faults = {CALLS_IN_TEXT: calls_in_text, CUT_REPLIES: cut_replies, UNPARSED_REPLIES: unparsed}
    return Summary(
        run=run,
        split=split,
        episodes=len(outcomes),
        mean_reward=statistics.fmean(rewards) if rewards else None,
        unscored=len(outcomes) - len(rewards),
        broken_tasks=sorted({each.task_id for each in outcomes if each.broken_task}),
        seconds=seconds,
        pass_at_k=[rate for k in ks if (rate := pass_at(k, tallies))],
        prompt_tokens=sum(outcome.prompt_tokens for outcome in outcomes),
        completion_tokens=sum(outcome.completion_tokens for outcome in outcomes),
        cpu_s=sum(outcome.cpu_s for outcome in outcomes),
        backend=backend,
        calls_in_text=calls_in_text,
        cut_replies=cut_replies,
        unparsed_replies=unparsed,
        hints=[hint.format(count) for hint, count in faults.items() if count],
        outcomes=outcomes,
    )
