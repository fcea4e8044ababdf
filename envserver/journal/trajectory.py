"""An episode, read back from its records."""

import itertools
import json
import re
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from envserver.journal.errors import DamagedJournalError, JournalError
from envserver.journal.records import (
    FORMAT,
    HARNESS_STEP,
    AnyRecord,
    Checkpoint,
    Content,
    End,
    Intent,
    Move,
    Note,
    Ready,
    Regrade,
    Relabel,
    Result,
    Start,
    UserReply,
)
from envserver_protocol.problems import describe_problems
from envserver_protocol.replies import ScoreReport
from envserver_protocol.requests import ModelCall
from envserver_protocol.speech import is_plain_chat

_RECORD: TypeAdapter[AnyRecord] = TypeAdapter(AnyRecord)
_AMENDMENT = re.compile(rb'\{"time":"[^"]*","record":"(note|regrade|relabel)"')


class Step(BaseModel):
    intent: Intent
    result: Result | None = None
    """Absent while the step runs, and if the server died during it."""
    user_replies: list[UserReply] = Field(default=[], exclude_if=lambda replies: not replies)
    is_lost: bool = False
    """Whether its effects were lost with a machine. The model has seen its result all the same."""


class Grade(NamedTuple):
    """One version of an episode's score."""

    time: datetime
    by: Literal["episode", "verifier", "weights"]
    environment_version: str
    task_version: str
    success_at: float
    score: ScoreReport
    grader_output: Content | None

    @property
    def passed(self) -> bool:
        return self.score.reaches(self.success_at)


class Trajectory(BaseModel):
    start: Start
    ready: Ready | None = None
    steps: list[Step] = []
    grading_replies: list[UserReply] = Field(default=[], exclude_if=lambda replies: not replies)
    """Those that the verifier had from the user model."""
    end: End | None = None
    notes: list[Note] = []
    regrades: list[Regrade] = []
    relabels: list[Relabel] = []
    labels: dict[str, Any]
    """Those of the reset, with those of the notes over them."""

    @property
    def needs_replay(self) -> bool:
        """Whether its files and state are not enough to go on from."""
        later = (step.result.restore for step in self.steps if step.result)
        return self.ready is None or "replay" in (self.ready.restore, *later)

    @property
    def is_by_harness(self) -> bool:
        names = (step.intent.tool_name for step in self.steps)
        return "harness" in self.labels and HARNESS_STEP in names

    @property
    def has_user_replies(self) -> bool:
        phases = filter(None, (self.ready, *self.steps))
        return bool(self.grading_replies) or any(each.user_replies for each in phases)

    @property
    def checkpoint(self) -> Checkpoint:
        results = (step.result for step in reversed(self.steps) if not step.is_lost)
        return next(filter(None, results), None) or self.ready or Checkpoint()

    @property
    def lost_steps(self) -> list[int]:
        return [step.intent.step for step in self.steps if step.is_lost]

    @property
    def untold_loss(self) -> list[int]:
        """The lost steps after which the model has had no result."""
        calls = [step for step in self.steps if step.intent.answer is None]
        latest = itertools.takewhile(lambda step: step.is_lost, reversed(calls))
        return sorted(step.intent.step for step in latest)

    @property
    def model_calls(self) -> list[ModelCall]:
        return [call for note in self.notes for call in note.model_calls]

    @property
    def messages(self) -> list[dict[str, Any]] | None:
        return next((note.messages for note in reversed(self.notes) if note.messages), None)

    @property
    def tools_shown(self) -> list[dict[str, Any]]:
        """In the form that chat templates take."""
        for note in reversed(self.notes):
            if note.tools is not None:
                return note.tools
        tools = self.start.tools_shown
        only_spoke = self.steps and all(step.intent.message is not None for step in self.steps)
        if only_spoke and is_plain_chat((tool.name for tool in tools), [self.start.prompt]):
            return []
        return [tool.as_function() for tool in tools]

    @property
    def token_ids(self) -> list[int] | None:
        return next((note.token_ids for note in reversed(self.notes) if note.token_ids), None)

    @property
    def shared_steps(self) -> int:
        """Those that a fork has from its parent."""
        return self.start.parent.steps if self.start.parent else 0

    @property
    def weight(self) -> float:
        return self.relabels[-1].weight if self.relabels else 1.0

    @property
    def grades(self) -> list[Grade]:
        """The oldest first. An episode that has never been scored has none."""
        start, end = self.start, self.end
        later = [Grade(*(getattr(each, name) for name in Grade._fields)) for each in self.regrades]
        if end is None or end.score is None:
            return later
        versions = (start.environment_version, start.task_version, start.success_at)
        return [Grade(end.time, "episode", *versions, end.score, end.grader_output), *later]


def whole_lines(content: bytes) -> bytes:
    """What follows the last newline is a record that is being written, or that a crash tore."""
    return content[: content.rfind(b"\n") + 1]


def begins_with_start(content: bytes) -> bool:
    """If not, it holds only what was added after the episode had moved to the lake."""
    return not _AMENDMENT.match(content) and bool(content)


def united(*copies: bytes) -> bytes:
    """Each record of one episode once. No two are alike, since each has its time."""
    lines = (line for copy in copies for line in whole_lines(copy).splitlines(keepends=True))
    return b"".join(dict.fromkeys(lines))


def parse_trajectory(content: bytes, path: object) -> Trajectory:
    """`path` is for the errors. A fork gets only its own steps."""
    lines = content.split(b"\n")[:-1]
    offsets = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    records = [_parse(line, f"{path}, line {n + 1}", offsets[n]) for n, line in enumerate(lines)]
    if not records or not isinstance(records[0], Start):
        raise DamagedJournalError(f"{path} does not begin with a start record.")

    trajectory = Trajectory(start=records[0], labels=records[0].labels)
    for number, record in enumerate(records[1:], 2):
        match record:
            case Intent():
                trajectory.steps.append(Step(intent=record))
            case Result() if trajectory.steps and trajectory.steps[-1].intent.step == record.step:
                trajectory.steps[-1].result = record
            case UserReply(step=None):
                trajectory.grading_replies.append(record)
            case UserReply() if (
                trajectory.steps and trajectory.steps[-1].intent.step == record.step
            ):
                trajectory.steps[-1].user_replies.append(record)
            case Ready():
                trajectory.ready = record
            case Move():
                for step in trajectory.steps:
                    step.is_lost |= step.intent.step in record.lost_steps
            case End():
                trajectory.end = record
            case Note() if trajectory.notes and _says_the_same(trajectory.notes[-1], record):
                pass  # sent again, after its reply was lost
            case Note():
                trajectory.notes.append(record)
                trajectory.labels = trajectory.labels | record.labels
            case Regrade():
                trajectory.regrades.append(record)
            case Relabel():
                trajectory.relabels.append(record)
            case _:
                message = f"{path}, line {number}: a {record.record} is out of place."
                raise DamagedJournalError(message, offsets[number - 1])
    return trajectory


def _says_the_same(earlier: Note, later: Note) -> bool:
    return earlier.model_copy(update={"time": later.time}) == later


def _parse(line: bytes, source: str, offset: int) -> AnyRecord:
    try:
        fields = json.loads(line)
        written_as = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(written_as, int) and written_as > FORMAT:
            raise JournalError(
                f"{source}: has journal format {written_as}, and this release reads up to format "
                f"{FORMAT}. Upgrade envserver."
            )
        return _RECORD.validate_python(fields)
    except ValueError as error:
        cause = describe_problems(error.errors()) if isinstance(error, ValidationError) else error
        raise DamagedJournalError(f"{source}: is damaged ({cause}).", offset) from error
