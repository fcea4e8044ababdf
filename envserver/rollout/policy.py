"""What plays an episode, and the account that it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel

from envserver_client import AsyncEnv, StepResult
from envserver_protocol.replies import Status, reaches
from envserver_protocol.requests import ModelCall


class Rollout(BaseModel):
    task_id: str
    seed: int
    variety: int | None = None
    trajectory_id: str | None = None
    status: Status = "running"
    reward: float | None = 0.0
    """None if the episode ended unscored, also on its last try."""
    success: bool = False
    """Whether the verifier's own reward reaches that of the task's reference."""
    broken_task: bool = False
    """Whether it is unscored because its task has failed its proof."""
    explanation: str = ""
    """The score's, or else why there is none."""
    cpu_s: float = 0.0
    """In the episode's sandboxes, grading included."""
    messages: list[dict[str, Any]] = []
    model_calls: list[ModelCall] = []
    calls_in_text: int = 0
    """How many replies had a tool call that the endpoint left in their text."""

    def count(self, step: StepResult[Any]) -> None:
        """Take in a step's reward, and the ending if it is the last."""
        self.reward = (self.reward or 0.0) + (step.reward or 0.0)
        if step.done:
            metadata = step.metadata
            self.status = metadata.get("status", "submitted")
            self.cpu_s = metadata.get("cpu_s") or 0.0
            self.broken_task = bool(metadata.get("broken_task"))
            score = metadata.get("score") or {}
            # The score's is the sum too, without the rounding errors.
            self.reward = None if step.reward is None else score.get("reward", self.reward)
            # Another server than ours may not say.
            self.success = bool(metadata.get("success", reaches(self.reward or 0, 1)))
            notes = [self.explanation, metadata.get("reason"), score.get("explanation")]
            self.explanation = " ".join(filter(None, notes))


@dataclass
class Memory:
    """Lets a conversation go on after an interruption, without asking the model again."""

    replies: list[Any] = field(default_factory=list)
    """The model's, from before."""
    keep: Callable[[Any], None] = lambda reply: None


class Policy(Protocol):
    @property
    def labels(self) -> Mapping[str, object]:
        """All that decides how it plays. They are kept with each trajectory."""

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout, memory: Memory) -> None:
        """Give each step to `rollout.count`. An episode that is left running is graded as it is.

        Raises PassingError to have it played again, and another EnvserverError to stop the run.
        """

    async def close(self) -> None:
        """Release what playing took. It can play again afterwards."""
