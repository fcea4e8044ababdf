"""A terminal task, as it is played. One without `[[steps]]` has a single step."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from envserver import Task
from envserver_coding.harbor.settings import Artifact, Collect, Healthcheck

Mode = Literal["separate", "fork", "live"]
"""Where tests run: in a new sandbox, in a copy of the agent's files, or beside its processes."""
# Harbor has no setting for it, so the tests' own words must tell.
USES_A_SERVICE = re.compile(rb"localhost|127\.0\.0\.1|0\.0\.0\.0|\.sock\b|\b(pgrep|pidof|ps aux)\b")


@dataclass(frozen=True)
class Verifier:
    mode: Mode
    sandbox: Task
    """How its sandbox is made."""
    tests: tuple[Path, ...]
    """Laid over one another. Empty if its image has them."""
    timeout_s: float
    collect: tuple[Collect, ...]
    artifacts: tuple[Artifact, ...]


@dataclass(frozen=True)
class Step:
    name: str
    instruction: str
    verifier: Verifier
    solution: Path | None
    files: Path | None
    """Copied into the working directory first."""
    healthcheck: Healthcheck | None
    min_reward: float | dict[str, float] | None


class TerminalTask(Task):
    former_wording: ClassVar = {
        "Submit your work to finish this step.": "Call `submit` to finish it.",
    }

    content: str
    """A digest of the folder. It stands for the other fields in the task's version."""
    folder: Path = Field(exclude=True)
    steps: tuple[Step, ...] = Field(exclude=True)
    uploaded: Path | None = Field(exclude=True)
    """The files that it starts with, unless they are in its image."""
    in_process: bool = Field(exclude=True)
    """Whether the task says that its tests run the agent's code."""
    workdir: str | None
    healthcheck: Healthcheck | None
    solution_variables: dict[str, str]
    strategy: Literal["mean", "final"]

    @property
    def needs_loopback(self) -> bool:
        verifiers = [step.verifier for step in self.steps]
        commands = (each.command.encode() for verifier in verifiers for each in verifier.collect)
        is_live = any(verifier.mode == "live" for verifier in verifiers)
        return is_live or any(map(USES_A_SERVICE.search, commands))
