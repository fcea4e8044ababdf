"""The replies that an episode has given, as the journal has them."""

import json
from typing import Any

from envserver.environment.tools import SUBMIT
from envserver.episodes.errors import StepConflictError
from envserver.journal import Journal, Trajectory
from envserver.journal.blobs import Blobs
from envserver.journal.images import observation_of, without_images
from envserver.journal.records import End, Intent, Start
from envserver_protocol.replies import (
    ErrorType,
    Metadata,
    PastStep,
    Reply,
    ScoreReport,
    StepObservation,
    ToolFailure,
)
from envserver_protocol.requests import CallTool, Message
from envserver_protocol.results import AnyResult
from envserver_protocol.speech import MESSAGE
from envserver_protocol.text import encodable

SUBMITTED = AnyResult(text="Submitted.")
ENDED = "The conversation has ended."


class StepHistory:
    """A live episode's steps. They are read when one is sent again, and kept until `forget`."""

    def __init__(self, journal: Journal, trajectory_id: str) -> None:
        self._journal = journal
        self._trajectory_id = trajectory_id
        self._steps: list[PastStep] | None = None

    def steps(self) -> list[PastStep]:
        if self._steps is None:
            self._steps = history_of(self._journal.read(self._trajectory_id), self._journal.blobs)
        return self._steps

    def step_repeated_by(self, action: CallTool, number: int) -> PastStep:
        """Raises StepConflictError."""
        steps = self.steps()
        if number > len(steps):
            raise StepConflictError(f"Step {number} leaves a gap: the next is {len(steps) + 1}.")
        if not is_same_call(steps[number - 1].action, action):
            raise StepConflictError(
                f"Step {number} has run already, with another action. The next is {len(steps) + 1}."
            )
        return steps[number - 1]

    def forget(self) -> None:
        self._steps = None


def history_of(trajectory: Trajectory, blobs: Blobs) -> list[PastStep]:
    """Every step must have been settled: it has a result, or it ended the episode."""
    history = []
    for step in trajectory.steps:
        action, end = action_of(step.intent), trajectory.end
        ending = end if end is not None and end.step == step.intent.step else None
        observation = observation_of(step.result, blobs) if step.result else cut_off(action, end)
        paid = step.result.reward if step.result else 0.0
        reward, done = (reward_of(ending), True) if ending else (paid, False)
        sent: CallTool | Message = action
        if action.tool_name == MESSAGE and step.intent.message is not None:
            sent = Message(type="message", content=step.intent.message, metadata=action.metadata)
        history.append(PastStep(action=sent, observation=observation, reward=reward, done=done))
    return history


def pending_end_of(trajectory: Trajectory) -> End | None:
    """How its last step has bound it to end."""
    if not trajectory.steps:
        return None
    last = trajectory.steps[-1]
    if last.result is not None and last.result.ending is not None:
        return End(**dict(last.result.ending), step=last.intent.step)
    return ending_by(last.intent, int(trajectory.start.limits["steps"]))


def ending_by(intent: Intent, most_steps: int) -> End | None:
    if intent.answer is not None:
        return End(status="submitted", answer=intent.answer, step=intent.step)
    if intent.step >= most_steps:
        reason = f"The limit of {most_steps} steps was reached (steps)."
        return End(status="truncated", reason=reason, step=intent.step)
    return None


def action_of(intent: Intent) -> CallTool:
    return CallTool(**dict(intent.as_written), metadata={"step": intent.step})


def is_same_call(recorded: CallTool | Message, sent: CallTool) -> bool:
    """As the journal would have both. It keeps a number such as 1e999 as null."""
    recorded = recorded.as_call() if isinstance(recorded, Message) else recorded
    if (recorded.tool_name, sent.tool_name) == (SUBMIT, MESSAGE):  # as release 0.1.0 sent a reply
        return isinstance(sent.arguments, dict) and recorded.arguments == {
            "answer": sent.arguments.get("content")
        }
    as_kept = CallTool.model_validate(json.loads(sent.model_dump_json()))
    return (recorded.tool_name, recorded.arguments) == (as_kept.tool_name, as_kept.arguments)


def comparable(observation: StepObservation, notice: str | None = None) -> dict[str, Any]:
    """What must repeat when a step runs again. The server's notice and pixels need not."""
    fields = without_images(observation).model_dump()
    for part, key in (("result", "text"), ("error", "message")):
        if notice and fields[part]:
            fields[part][key] = fields[part][key].removeprefix(f"{notice}\n")
    return fields


def zero_score(explanation: str) -> ScoreReport:
    return ScoreReport(reward=0, parts={}, explanation=explanation, integrity="isolated")


def reward_of(end: End) -> float | None:
    """What is left to pay."""
    return end.score.reward - end.paid if end.score else None


def metadata_of(start: Start, end: End | None, step: int, lost_steps: list[int]) -> Metadata:
    metadata = Metadata(
        trajectory_id=start.trajectory_id, status="running", step=step, lost_steps=lost_steps
    )
    if end is not None:
        metadata.status, metadata.reason, metadata.cpu_s = end.status, end.reason, end.cpu_s
        metadata.score, metadata.broken_task = end.score, end.broken_task
        metadata.success = end.score.reaches(start.success_at) if end.score else None
    return metadata


def reply_of(
    observation: StepObservation, end: End | None, paid: float, metadata: Metadata
) -> Reply:
    reward = reward_of(end) if end else paid
    return Reply(observation=observation, reward=reward, done=end is not None, metadata=metadata)


def failed(action: CallTool, error_type: ErrorType, message: str) -> StepObservation:
    failure = ToolFailure(error_type=error_type, message=encodable(message))
    return StepObservation(tool_name=action.tool_name, error=failure)


def cut_off(action: CallTool, ending: End | None) -> StepObservation:
    """What a call gets when the episode's end comes before its own."""
    status, reason = (ending.status, ending.reason) if ending else ("error", None)
    error_type: ErrorType = "timeout" if status == "truncated" else "transport_error"
    # The reason for an error is for the trainer. It may name paths on the host.
    reason = "The server failed." if status == "error" else reason or ""
    return failed(action, error_type, f"The episode ended before this call did. {reason}".strip())
