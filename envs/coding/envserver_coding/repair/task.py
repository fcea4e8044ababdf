"""A repair task: change a repository so that hidden tests pass."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from envserver import Task

Runner = Literal["pytest", "unittest", "functions"]
DEFAULT_TIME_S = 600.0


class RepairTask(Task):
    former_wording: ClassVar = {
        "source to resolve this. Hidden tests": (
            "source to resolve this, and call `submit`. Hidden tests"
        ),
    }
    accepts_read_only_image: ClassVar = True

    repository: Path | None = Field(default=None, exclude=True)
    """On the host. None if the image has it, in its working directory."""
    commit: str | None = None
    """None for a plain folder."""
    content: str = ""
    """A digest of a plain folder."""
    patch: str | None = None
    test_patch: str = ""
    fail_to_pass: tuple[str, ...] = Field(min_length=1)
    pass_to_pass: tuple[str, ...] = ()
    runner: Runner
    time_limit_s: float = Field(default=DEFAULT_TIME_S, gt=0, le=86400)
    """For all tests together."""

    @property
    def tests(self) -> tuple[str, ...]:
        return self.fail_to_pass + self.pass_to_pass
