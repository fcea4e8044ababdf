"""What a reset or a step returns."""

import base64
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from envserver_client.errors import ToolCallError

if TYPE_CHECKING:  # pydantic would double the time that importing a client takes
    from envserver_protocol.replies import ErrorType, Integrity, Status

ObservationT = TypeVar("ObservationT")
ResultT = TypeVar("ResultT")


class Fields(dict[str, Any]):
    """A JSON object, whose keys can also be read as attributes. Subclasses only declare types."""

    # Hidden from type checkers, which then report a misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            try:
                return self[name]
            except KeyError:
                raise AttributeError(f"No field {name!r}; there are: {', '.join(self)}.") from None


class Score(Fields):
    reward: float
    parts: dict[str, float]
    explanation: str
    integrity: "Integrity"


class Metadata(Fields):
    """For the trainer, not for the model. Another OpenEnv server has fields of its own."""

    session_id: str
    trajectory_id: str
    status: "Status"
    step: int
    history: list[Any]
    """Only after a reset: each earlier step's `action`, `observation`, `reward` and `done`."""
    score: Score | None
    reason: str | None
    cpu_s: float | None


class ToolFailure(Fields):
    error_type: "ErrorType"
    message: str


class ResetObservation(Fields):
    prompt: str
    task_id: str


class ToolObservation(Fields, Generic[ResultT]):
    tool_name: str
    result: ResultT | None
    error: ToolFailure | None


@dataclass(frozen=True)
class StepResult(Generic[ObservationT]):
    observation: ObservationT
    reward: float | None
    """0 until `done`. None if the episode ended unscored."""
    done: bool
    metadata: Metadata

    @property
    def text(self) -> str:
        """What a model reads: the prompt, a tool's result, or its error."""
        match self.observation:
            case {"error": {"message": str(message)}}:
                return f"Error: {message}"
            case {"result": {"text": str(text)}} | {"result": str(text)} | {"prompt": str(text)}:
                return text
            case {"result": {"content": [{"text": str()}, *_] as blocks}}:  # MCP's form
                return "\n".join(block["text"] for block in blocks if "text" in block)
        return json.dumps(self.observation, ensure_ascii=False)

    @property
    def images(self) -> list[bytes]:
        """What a model sees beside the text, as PNG or JPEG files."""
        return [base64.b64decode(image["data"]) for image in encoded_images(self)]

    def __repr__(self) -> str:
        """Without the metadata, whose `session_id` is a secret."""
        observation = str(self.observation)
        for image in encoded_images(self):
            observation = observation.replace(image["data"], "...")
        return f"StepResult(observation={observation}, reward={self.reward}, done={self.done})"


class ToolStep(StepResult[ToolObservation[ResultT]]):
    @property
    def result(self) -> ResultT:
        """The tool's typed result. Raises ToolCallError if the call gave an error instead."""
        if error := self.observation.get("error"):
            raise ToolCallError(error["message"])
        return cast(ResultT, self.observation["result"])


def encoded_images(step: StepResult[Any]) -> list[dict[str, str]]:
    """Each has a `media_type`, and its `data` in base64."""
    match step.observation:
        case {"result": {"images": [{"media_type": str(), "data": str()}, *_] as images}}:
            return list(images)
    return []


def step_of(data: Any) -> ToolStep[Any]:
    """Takes the `data` of an observation message."""
    metadata = data.get("metadata") or Metadata()
    return ToolStep(data["observation"], data.get("reward"), bool(data.get("done")), metadata)
