"""The lines of an episode's journal file.

Users keep these files for years. A field may be added with a default; any other change needs a new
`FORMAT` and a migration.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from envserver.environment.variety import with_note_on_names
from envserver_protocol.replies import (
    ScoreReport,
    ShownTool,
    Status,
    StepObservation,
    ToolDescription,
)
from envserver_protocol.requests import ModelCall
from envserver_protocol.results import MediaType
from envserver_protocol.speech import MESSAGE

FORMAT = 2
FORMAT_WITHOUT_USER = 1
"""Format 2 only adds `UserReply`. An episode with no user model stays open to older releases."""
HARNESS_STEP = "(harness)"
"""The `tool_name` of a step in which an agent program ran. No tool can have it."""


class Content(BaseModel):
    """Bytes: in `text` if they are short UTF-8, or else in the blob that `sha256` names."""

    size: int
    text: str | None = None
    sha256: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")


class KeptImage(BaseModel):
    media_type: MediaType
    content: Content


class CommandRecord(BaseModel):
    exit_code: int
    stdout: Content
    stderr: Content
    truncated: bool
    timed_out: bool
    out_of_memory: bool
    seconds: float
    cpu_s: float
    peak_memory_bytes: int


class FileChange(BaseModel):
    path: str
    change: Literal["added", "modified", "deleted"]
    size: int | None = None
    diff: str | None = None
    """Unified. Absent for a large or binary file, or one whose earlier text is unknown."""


class Origin(BaseModel):
    """A point in an episode."""

    trajectory_id: str
    steps: int


class Checkpoint(BaseModel):
    """What it takes, beside the files, to go on from here."""

    state: dict[str, Any] | None = None
    state_type: str | None = None
    processes: int = 0
    """Left running in the background."""
    elapsed_s: float = 0.0
    """Of the time budget."""
    host_fault: str | None = Field(default=None, exclude_if=lambda fault: fault is None)
    """How the host has got in its way. It is then unscored, unless it earns the full reward."""


class Record(BaseModel):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Start(Record):
    record: Literal["start"] = "start"
    format: int = FORMAT_WITHOUT_USER
    trajectory_id: str
    episode_id: str | None
    parent: Origin | None = None
    """For a fork. The steps up to there are in the parent's file alone."""
    request: str | None = None
    """A hash of the reset's arguments."""
    environment: str
    environment_version: str
    task_id: str
    task_version: str
    """A hash of the whole task, its tests included."""
    split: str | None
    level: int | None
    seed: int
    prompt: str
    success_at: float = 1.0
    """The least reward from the verifier that counts as a success."""
    backend: str
    image: str | None = None
    """Its name in the store. None for the backend's own."""
    image_digest: str
    packages: str | None = None
    """The digest of the layer of the environment's `sandbox_packages`."""
    limits: dict[str, float]
    """The agent's."""
    given_limits: dict[str, float] | None = None
    """Those that the server was given, which no task's request can exceed."""
    rewards: dict[str, Any] | None = None
    """The settings of `--rewards`."""
    user_model: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """Its name. The address is left out, since that may hold a key."""
    free_bytes: int | None = None
    """On the server's disk."""
    tools: list[ToolDescription]
    variety: int | None = None
    shown: list[ShownTool] | None = None
    """With a variety: the tools as the model saw them."""
    labels: dict[str, Any]

    @property
    def tools_shown(self) -> list[ToolDescription]:
        return self.tools if self.shown is None else [each.description for each in self.shown]

    @property
    def is_conversation(self) -> bool:
        return all(tool.name != "submit" for tool in self.tools)

    @property
    def prompt_shown(self) -> str:
        return with_note_on_names(self.prompt, self.shown) if self.shown else self.prompt


class UserReply(Record):
    """Written as soon as the user model has answered."""

    record: Literal["user_reply"] = "user_reply"
    step: int | None
    """0 in the set-up, and None while the episode is graded."""
    request: str
    """A hash of what it was asked."""
    text: str | None
    """None if it refused."""


class Ready(Record, Checkpoint):
    """The set-up is done."""

    record: Literal["ready"] = "ready"
    restore: Literal["state", "replay"]
    user_replies: list[UserReply] = Field(default=[], exclude_if=lambda replies: not replies)


class Call(BaseModel):
    tool_name: str
    arguments: dict[str, Any] | str


class Intent(Record):
    """Written before the action runs."""

    record: Literal["intent"] = "intent"
    step: int
    tool_name: str
    arguments: dict[str, Any] | str
    """Text only if it is not a JSON object."""
    answer: str | None = None
    """Only for a valid `submit` that ends the episode."""
    seen: Call | None = None
    """The call as the model wrote it, in a variety or as a reply. Above, it has our own names."""

    @property
    def as_written(self) -> Call:
        return self.seen or Call(tool_name=self.tool_name, arguments=self.arguments)

    @property
    def message(self) -> str | None:
        """The text, if the step is a plain reply or stands for one."""
        call = self.as_written
        if MESSAGE not in (self.tool_name, call.tool_name) or isinstance(call.arguments, str):
            return None
        content = call.arguments.get("content")
        return content if isinstance(content, str) and len(call.arguments) == 1 else None


class PendingEnd(BaseModel):
    """How a step has bound its episode to end. With a score, no verifier is run."""

    status: Status
    reason: str | None = None
    answer: str = ""
    score: ScoreReport | None = None


class Result(Record, Checkpoint):
    """Written before the reply is sent."""

    record: Literal["result"] = "result"
    step: int
    observation: StepObservation
    images: list[KeptImage] = []
    """Those of the observation, which is recorded without them."""
    reward: float = 0.0
    """Paid ahead of the ending. 0 for the step that carries the ending."""
    seconds: float
    cpu_s: float = 0.0
    """Of the agent's sandbox since the step before, with what runs in the background."""
    commands: list[CommandRecord] = []
    files: list[FileChange] = []
    files_complete: bool = True
    """False if more files changed than are listed, or the sandbox could not say."""
    notice: str | None = None
    """What the server put before the observation's text."""
    interrupted: bool = False
    restore: Literal["replay"] | None = Field(default=None, exclude_if=lambda how: how is None)
    """From this step on, the environment keeps more than its files and `state`."""
    ending: PendingEnd | None = Field(default=None, exclude_if=lambda ending: ending is None)


class Move(Record):
    """Another machine has taken the episode over."""

    record: Literal["move"] = "move"
    lost_steps: list[int] = []
    """They came after its last checkpoint, so its files and state are as if they had not run."""


class End(Record):
    record: Literal["end"] = "end"
    status: Status
    reason: str | None = None
    step: int | None = None
    """The step whose reply carried this ending, if one did."""
    expired: bool = False
    broken_task: bool = Field(default=False, exclude_if=lambda is_broken: not is_broken)
    """Whether it is unscored because its task has failed its proof."""
    score: ScoreReport | None = None
    paid: float = 0.0
    """The sum of the step rewards. The last reply has the rest of the score."""
    grader_output: Content | None = None
    grading_seconds: float = 0.0
    cpu_s: float | None = None
    answer: str = ""
    submitted_files: dict[str, Content] = {}
    """Those that the agent added or changed. One that is too large to keep has only its size."""


class Note(Record):
    record: Literal["note"] = "note"
    labels: dict[str, Any] = {}
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    token_ids: list[int] | None = None
    model_calls: list[ModelCall] = []


class Regrade(Record):
    """A later score. The ending keeps the one that was paid."""

    record: Literal["regrade"] = "regrade"
    by: Literal["verifier", "weights"]
    environment_version: str
    task_version: str
    success_at: float
    score: ScoreReport
    grader_output: Content | None = None


class Relabel(Record):
    """How likely another model finds what the agent wrote."""

    record: Literal["relabel"] = "relabel"
    model: str
    tokens: int
    logprob: float
    old_logprob: float | None
    """Under the model that played, if it was recorded."""
    weight: float


Amendment = Note | Regrade | Relabel
"""What may follow the end."""
AnyRecord = Annotated[
    Start | Ready | Intent | UserReply | Result | Move | End | Amendment,
    Field(discriminator="record"),
]
