"""A program task: read standard input, and print what is expected."""

from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from envserver import Task

DEFAULT_TIME_S, DEFAULT_MEMORY_MB = 5.0, 256

IgnoreCase = bool | Literal["yes and no"]


class Case(BaseModel):
    input: str
    output: str


class Checker(BaseModel):
    """A program that decides whether an output is right."""

    code: str
    language: str
    convention: Literal["testlib", "open-r1"]
    testlib: str | None = None
    """The text of `testlib.h`, unless the image has it."""


class ProgramTask(Task):
    former_wording: ClassVar = {
        "; or, if you cannot, give it as your answer,": (
            ", and call `submit`; or give it as `submit`'s answer,"
        ),
    }

    cases: tuple[Case, ...] = Field(min_length=1)
    languages: tuple[str, ...] = Field(min_length=1)
    """Those that it may be answered in. The solution is in the first."""
    solution: str | None = None
    time_limit_s: float = Field(default=DEFAULT_TIME_S, gt=0, le=3600)
    """For each case."""
    memory_mb: int = Field(default=DEFAULT_MEMORY_MB, ge=1)
    tolerance: float = Field(default=0.0, ge=0)
    """For numbers: absolute, or relative if that is more."""
    absolute: bool = False
    """Whether the tolerance is never relative. Even if it is 0, 2.50 then equals 2.5."""
    ignore_case: IgnoreCase = False
    checker: Checker | None = None
    """In place of the comparison that the three fields above describe."""
    implicit_imports: bool = False
    """Whether Python may use common modules without importing them."""
