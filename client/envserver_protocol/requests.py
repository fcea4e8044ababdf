"""What a client sends."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, FiniteFloat, Tag, model_validator

from envserver_protocol.speech import MESSAGE

Name = Annotated[str, Field(max_length=255, coerce_numbers_to_str=True)]
MAX_SEED = 2**63 - 1
MAX_KEYS = 100
MAX_TASK_ID = 1024

# Describing a million bad items or keys would hold up the server for seconds.
T = TypeVar("T")
LongList = Annotated[list[T], Field(fail_fast=True)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]


def require_few_keys(given: T) -> T:
    if isinstance(given, dict) and len(given) > MAX_KEYS:
        raise ValueError(f"{len(given)} keys are more than any request has")
    return given


class Request(BaseModel):
    """An unknown key is refused by name: a misspelt `task_id` must not play another task."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, given: object) -> object:
        return require_few_keys(given)


class Reset(Request):
    """Start an episode. Without `task_id` or `index`, the seed picks the task."""

    seed: int | None = Field(default=None, ge=0, le=MAX_SEED)
    episode_id: Name | None = None
    """The client's own label, which is only echoed."""
    task_id: Annotated[str, Field(max_length=MAX_TASK_ID, coerce_numbers_to_str=True)] | None = None
    split: Name | None = None
    index: int | None = None
    level: int | None = Field(default=None, ge=1, le=1000)
    variety: int | None = Field(default=None, ge=0, le=MAX_SEED)
    """A seed for other names, descriptions, order and choice of the tools."""
    labels: dict[str, Any] = {}
    """Kept with the trajectory: the model, its sampling settings, its system prompt."""
    resume_key: str | None = Field(default=None, min_length=1, max_length=255, repr=False)
    """A secret. A reset with a known one, and the same arguments, goes on with its episode."""
    snapshot: str | None = Field(default=None, min_length=1, max_length=255, repr=False)
    """Start from there, with its task and seed."""

    @model_validator(mode="after")
    def _names_one_task(self) -> Self:
        if self.task_id is not None and self.index is not None:
            raise ValueError("give task_id or index, not both")
        return self


class _Step(Request):
    metadata: dict[str, Any] = {}

    @property
    def step(self) -> int | None:
        """Counted from 1. A numbered step runs once, however often it is sent."""
        return self.metadata.get("step")

    @model_validator(mode="after")
    def _is_numbered_from_one(self) -> Self:
        if self.step is not None and (type(self.step) is not int or self.step < 1):
            raise ValueError("metadata.step must be a whole number, from 1")
        return self


class CallTool(_Step):
    type: Literal["call_tool"] = "call_tool"
    tool_name: Name
    arguments: dict[str, Any] | str = {}
    """Text is read as JSON. If that fails, it is the model's mistake and not the client's."""


class Message(_Step):
    """A model's plain reply. Unless the environment answers it, it is the final answer."""

    type: Literal["message"]
    content: str

    def as_call(self) -> CallTool:
        """The form in which an episode runs and records it."""
        arguments = {"content": self.content}
        return CallTool(tool_name=MESSAGE, arguments=arguments, metadata=self.metadata)


class ListTools(Request):
    type: Literal["list_tools"]
    variety: int | None = Field(default=None, ge=0, le=MAX_SEED)
    """List them as a reset with this would show them."""
    metadata: dict[str, Any] = {}


def _type_of(action: object) -> object:
    if isinstance(action, dict):
        return action.get("type", "call_tool")
    return getattr(action, "type", None)


Action = Annotated[
    Annotated[CallTool, Tag("call_tool")]
    | Annotated[Message, Tag("message")]
    | Annotated[ListTools, Tag("list_tools")],
    Discriminator(
        _type_of,
        custom_error_type="action_type",
        custom_error_message="An action is an object of the type call_tool, message or list_tools",
    ),
]


class ModelCall(BaseModel):
    """One request to a model. A field is null where its endpoint did not say."""

    message_index: int | None = None
    """Where the reply stands among the conversation's messages."""
    model: str | None = None
    finish_reason: str | None = None
    prompt_tokens: Int32 | None = None
    completion_tokens: Int32 | None = None
    prompt_token_ids: LongList[Int32] | None = None
    completion_token_ids: LongList[Int32] | None = None
    """As they were sampled. Encoding the text again may give others."""
    logprobs: LongList[FiniteFloat] | None = None
    """Of each completion token. vLLM gives -9999 for one that it lacks."""
    loss_mask: LongList[Literal[0, 1]] | None = None
    """For a harness's call: whether each completion token is to be trained on."""
    messages: LongList[dict[str, Any]] | None = None
    """The request and the reply, for a call outside the episode's own conversation."""


class Annotation(Request):
    """What only the client knows about an episode. It may also come after the end."""

    labels: dict[str, Any] = {}
    """Merged into those of the reset."""
    messages: LongList[dict[str, Any]] | None = None
    """The conversation, in the chat format of the model's API."""
    tools: LongList[dict[str, Any]] | None = None
    """Their schemas as the model saw them, if the client has changed those of the server."""
    token_ids: LongList[Int32] | None = None
    model_calls: LongList[ModelCall] = []
    """Added to those that were attached before."""
