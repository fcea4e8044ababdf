"""What the server answers."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from envserver_protocol.requests import CallTool, Message
from envserver_protocol.results import AnyResult

Status = Literal["running", "submitted", "truncated", "error", "abandoned"]
Integrity = Literal["isolated", "in_process", "shared"]
ErrorType = Literal[
    "execution_error", "invalid_args", "transport_error", "tool_not_found", "timeout"
]


class ResetObservation(BaseModel):
    prompt: str
    task_id: str


class ToolFailure(BaseModel):
    error_type: ErrorType
    message: str


class StepObservation(BaseModel):
    """One of `result` and `error` is null."""

    tool_name: str
    result: AnyResult | None = None
    error: ToolFailure | None = None

    @property
    def text(self) -> str:
        """What a model reads."""
        if self.error is not None:
            return f"Error: {self.error.message}"
        return self.result.text if self.result else ""


class ToolDescription(BaseModel):
    name: str
    description: str
    input_schema: dict[str, Any]

    def as_function(self) -> dict[str, Any]:
        """In the form of OpenAI's API, which chat templates take too."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**function, "parameters": self.input_schema}}


class ShownTool(BaseModel):
    """One of an environment's tools, in a variety."""

    tool: str
    """Its own name."""
    description: ToolDescription
    arguments: dict[str, str] = {}
    """By each one's own name, the name that is shown."""


class ToolsObservation(BaseModel):
    tools: list[ToolDescription]


def reaches(outcome: float, success_at: float) -> bool:
    return outcome >= success_at - 1e-6


class ScoreReport(BaseModel):
    reward: float
    parts: dict[str, float]
    explanation: str
    integrity: Integrity
    outcome: float | None = Field(default=None, exclude_if=lambda outcome: outcome is None)
    """The verifier's own reward, if `reward` has been shaped."""
    weights: dict[str, float] = Field(default={}, exclude_if=lambda weights: not weights)
    """Those that it was shaped with."""
    judged: dict[str, float] = Field(default={}, exclude_if=lambda judged: not judged)
    """A model's opinion. `parts` has only what comes from execution."""

    @property
    def plain(self) -> float:
        return self.reward if self.outcome is None else self.outcome

    def reaches(self, success_at: float) -> bool:
        return reaches(self.plain, success_at)


class PastStep(BaseModel):
    action: CallTool | Message
    observation: StepObservation
    reward: float | None
    done: bool


class Metadata(BaseModel):
    """For the trainer, not for the model. Before a reset, only `session_id` is known."""

    session_id: str | None = None
    """A secret: whoever has it can act in the episode."""
    trajectory_id: str | None = None
    status: Status | None = None
    step: int | None = None
    """How many steps have run, or the number of the one that is answered again."""
    history: list[PastStep] | None = None
    """Only for a reset: the steps before a resume or a fork."""
    tools: list[str] | None = None
    """Only for a reset: the names of those that its task offers."""
    variety: int | None = None
    """Only for a reset: the variety of its tools, which a fork has from its parent."""
    conversation: bool | None = Field(default=None, exclude_if=lambda given: given is None)
    """Only for a reset: whether the environment answers messages."""
    lost_steps: list[int] | None = Field(default=None, exclude_if=lambda steps: not steps)
    """In a fleet: the steps whose effects were lost with a node."""
    score: ScoreReport | None = None
    success: bool | None = None
    """Once it is scored: whether the outcome reaches what the task's reference earns."""
    reason: str | None = None
    """Why an episode was truncated, abandoned or left unscored."""
    broken_task: bool = Field(default=False, exclude_if=lambda is_broken: not is_broken)
    """Whether it is unscored because its task has failed its proof. Playing again will not help."""
    cpu_s: float | None = None
    """Once it is graded: the CPU time of its sandboxes, grading included."""


class Reply(BaseModel):
    observation: ResetObservation | StepObservation | ToolsObservation
    reward: float | None = 0.0
    """0 until the end, unless there are step rewards. Null if the episode ended unscored."""
    done: bool = False
    metadata: Metadata = Metadata()


class State(BaseModel):
    episode_id: str | None = None
    step_count: int = 0
    """Every action since the reset, `list_tools` too."""
    task_id: str | None = None
    seed: int | None = None
    trajectory_id: str | None = None
    status: Status | None = None
