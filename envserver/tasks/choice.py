"""What a user wrote after `--tasks`, and the lists of sound tasks that `check` writes for it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from envserver.tasks.folders import download
from envserver.tasks.rows import IGNORE
from envserver.tasks.source import TaskFileError, TaskSource
from envserver_protocol.addresses import BUILTIN_PREFIX, HUB_PREFIX
from envserver_protocol.problems import describe_problems

FORMAT = 1
_MAGIC = b'"envserver_task_list"'
_HEADER_BYTES = 256


class _TaskList(BaseModel):
    envserver_task_list: int = FORMAT
    source: str | None
    """A relative path starts at the list's own folder."""
    columns: dict[str, str] = {}
    holdout: float = 0.0
    tasks: dict[str, str]


@dataclass(frozen=True)
class TaskChoice:
    source: str | None = None
    """A path, hf://datasets/... or builtin:NAME. None for the environment's own tasks."""
    columns: Mapping[str, str] = field(default_factory=dict)
    holdout: float = 0.0
    variables: Sequence[str] = ()
    addresses: Sequence[str] = ()
    only: Mapping[str, str] | None = None
    """The version of each task to keep, by id."""
    data: Path | None = None
    """The data folder, which keeps the index of a large source."""
    trusted: bool = False

    @property
    def needs_proof(self) -> bool:
        """The built-in tasks have been checked, and so have those of a list."""
        is_users = self.source is not None and not self.source.startswith(BUILTIN_PREFIX)
        return is_users and self.only is None and not self.trusted

    @property
    def path(self) -> Path | None:
        if self.source is None or self.source.startswith((HUB_PREFIX, BUILTIN_PREFIX)):
            return None
        return Path(os.path.expanduser(self.source))

    def through_list(self) -> "TaskChoice":
        """If it names a list of tasks, the choice that the list stands for."""
        if self.path is None or (listed := _read_list(self.path)) is None:
            return self
        columns, holdout = {**listed.columns, **self.columns}, self.holdout or listed.holdout
        if IGNORE in listed.columns and IGNORE in self.columns:
            columns[IGNORE] += f",{listed.columns[IGNORE]}"
        choice = replace(
            self, source=listed.source, columns=columns, holdout=holdout, only=listed.tasks
        )
        return (
            replace(choice, source=str(self.path.parent / choice.path)) if choice.path else choice
        )

    def open(self, task_sets: Mapping[str, Path]) -> TaskSource | None:
        """A data set is downloaded into the Hub's cache first."""
        if self.source is None:
            return None
        name = self.source.removeprefix(BUILTIN_PREFIX)
        if name != self.source and name not in task_sets:
            offered = ", ".join(BUILTIN_PREFIX + each for each in task_sets) or "none"
            raise TaskFileError(f"{self.source}: no such set is built in. There are: {offered}.")
        path = self.path or task_sets.get(name) or download(self.source)
        permitted = self.variables, self.addresses
        indexes = Path(os.path.expanduser(self.data)).absolute() / "indexes" if self.data else None
        return TaskSource(
            path, self.columns, self.holdout, *permitted, reports_left_out=True, indexes=indexes
        )

    def write_list(self, file: Path, versions: Mapping[str, str]) -> None:
        """Tasks that lie near the list are named by a relative path, so both can move together."""
        source, folder = self.source, file.absolute().parent
        if self.path is not None:
            location = Path(os.path.abspath(self.path))
            is_near = location.is_relative_to(folder.parent)
            source = (
                os.path.relpath(location.resolve(), folder.resolve()) if is_near else str(location)
            )
        listed = _TaskList(
            source=source, columns=dict(self.columns), holdout=self.holdout, tasks=dict(versions)
        )
        file.write_text(listed.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _read_list(path: Path) -> _TaskList | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if _MAGIC not in (start := file.read(_HEADER_BYTES)):
                return None
            listed = _TaskList.model_validate_json((start + file.read()).decode("utf-8-sig"))
    except (OSError, UnicodeDecodeError):  # reading it as rows says what is wrong
        return None
    except ValidationError as error:
        problems = describe_problems(error.errors())
        raise TaskFileError(f"{path}: is a damaged list of tasks ({problems})") from error
    if listed.envserver_task_list > FORMAT:
        raise TaskFileError(f"{path}: has format {listed.envserver_task_list}. Upgrade envserver.")
    if not listed.tasks:
        raise TaskFileError(f"{path}: lists no task, since `check` found none that is sound")
    return listed
