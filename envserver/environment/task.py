"""A task, and the question that an environment answers with a list of them."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import to_json

from envserver.environment.errors import DefinitionError
from envserver.environment.score import RewardRange, share_of
from envserver.sandbox.building.recipes import ImageRecipe
from envserver.sandbox.network.rules import AllowList
from envserver.tasks.source import TaskSource
from envserver_protocol.replies import reaches
from envserver_protocol.requests import MAX_TASK_ID

LimitName = Literal["memory_mb", "cpus", "disk_mb", "command_s", "episode_s", "grading_s", "steps"]
_PACKAGE = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,-]+\])?( *[<>=!~]=? *[\w.*+]+,?)*", re.ASCII)


class Task(BaseModel):
    """One problem. Subclass it to add what the verifier needs.

    Only `id`, `level`, `prompt`, `files` and `tools` ever leave the server.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    former_wording: ClassVar[Mapping[str, str]] = {}
    """By each phrase that has been reworded, what it was before. The task keeps its version."""
    accepts_read_only_image: ClassVar[bool] = False
    """Whether it may run, where a backend's images are read-only, with less than its `ImageRecipe`
    gives elsewhere: with no root, and with few folders to write in but its working directory."""

    id: str = Field(min_length=1, max_length=MAX_TASK_ID)
    prompt: str
    files: Mapping[str, str | bytes] = {}
    """The starting files, by path relative to the working directory. Text is written as UTF-8."""
    split: str | None = None
    """The only split that offers this task. None accepts whichever split was asked for."""
    level: int | None = None
    """The difficulty, from 1. None accepts whichever level was asked for."""
    reference_reward: float | None = Field(default=1.0, allow_inf_nan=False)
    """The least that the reference solution earns, and that counts as a success. Unless it is
    given, that is the top of the `reward_range`. None if it is known to have no reference."""
    tools: tuple[str, ...] | None = None
    """The only ones that it offers, besides `submit`. None for all of the environment's."""
    image: str | ImageRecipe | None = None
    """A name or digest from `envserver image`, or how to make one. None for the default."""
    packages: tuple[str, ...] = ()
    """From an index, beside the environment's. Only wheels are taken, so none of their code runs
    on the host."""
    root: bool = False
    """Whether commands are root in the sandbox. They are never root on the host."""
    allowed_hosts: tuple[str, ...] = ()
    """What the sandbox may reach through a proxy, such as `pypi.org` or `*.example.com:443`."""
    variables: dict[str, str] = Field(default={}, exclude=True, repr=False)
    """For its commands. They may be secrets, so they are no part of the task's version."""
    limits: dict[LimitName, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = {}
    """In place of the server's defaults. A limit that the user has set is never raised."""
    services: bool = False
    """Whether the agent's processes are left running for `verify`, which they can then disturb."""

    @property
    def needs_loopback(self) -> bool:
        """Whether it cannot be solved or graded in a sandbox with no sockets."""
        return False

    @field_validator("allowed_hosts")
    @classmethod
    def _check_hosts(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        AllowList(entries)
        return entries

    @field_validator("packages")
    @classmethod
    def _check_packages(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(_PACKAGE.fullmatch, lines)):
            raise ValueError("give names with optional versions, such as pytest or numpy>=2")
        return lines


@dataclass(frozen=True)
class TaskQuery:
    """Which tasks are wanted. The core drops those whose own split or level differs."""

    split: str = "train"
    level: int | None = None
    source: TaskSource | None = None
    """The user's `--tasks`, or None for the environment's own tasks."""


def success_at(task: Task, reward_range: RewardRange) -> float:
    """From 0 to 1. Raises DefinitionError."""
    least = task.reference_reward
    if least is None or (least == 1 and "reference_reward" not in task.model_fields_set):
        return 1.0
    if not 0 < (share := share_of(least, reward_range)) <= 1:
        raise DefinitionError(
            f"The task {task.id!r} has the `reference_reward` {least:g}. It must be above "
            f"{reward_range[0]:g} and at most {reward_range[1]:g}, by the `reward_range`."
        )
    return share


def is_success(task: Task, outcome: float, reward_range: RewardRange) -> bool:
    return reaches(outcome, success_at(task, reward_range))


def former_prompt(task: Task) -> str:
    prompt = task.prompt
    for phrase, former in task.former_wording.items():
        prompt = prompt.replace(phrase, former)
    return prompt


def version_of(task: Task, roots: Sequence[Path] = ()) -> str:
    """Defaults are left out, so that a later release's new fields change no version.

    A path below one of `roots` counts from there, so that those folders can move.
    """
    fields = task.model_dump(exclude_defaults=True)
    if task.files and "files" in fields:
        fields["files"] = {path: _text_if_any(each) for path, each in fields["files"].items()}
    text = to_json(_comparable(fields, roots), bytes_mode="hex", fallback=str)
    for phrase, former in task.former_wording.items():
        text = text.replace(to_json(phrase)[1:-1], to_json(former)[1:-1])
    return hashlib.sha256(text).hexdigest()[:16]


def files_for_json(task: Task) -> dict[str, dict[str, str]]:
    """`files` has those that are text, and `binary_files` any others, in Base64."""
    shown: dict[str, dict[str, str]] = {"files": {}}
    for path, given in task.files.items():
        if isinstance(content := _text_if_any(given), str):
            shown["files"][path] = content
        else:
            shown.setdefault("binary_files", {})[path] = base64.b64encode(content).decode()
    return shown


def _text_if_any(content: str | bytes) -> str | bytes:
    """A file is the same whether it was given as text or as that text's bytes."""
    with contextlib.suppress(UnicodeDecodeError):
        return content.decode() if isinstance(content, bytes) else content
    return content


def _comparable(value: object, roots: Sequence[Path]) -> object:
    if isinstance(value, dict):
        return {key: _comparable(item, roots) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_comparable(item, roots) for item in value]
        # A set's order differs from one process to the next.
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, Path):
        return next(
            (value.relative_to(root) for root in roots if value.is_relative_to(root)), value
        )
    return value
