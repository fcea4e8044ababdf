"""A function task: write Python functions that pass hidden tests."""

from typing import ClassVar

from pydantic import Field

from envserver import Task

SOLUTION_FILE = "solution.py"


class FunctionTask(Task):
    """The agent's sandbox starts with `files`, which hold the starter code as `solution.py`."""

    former_wording: ClassVar = {
        "if you can edit files, or else give it as your answer.": (
            "and call `submit`, or give the code as `submit`'s answer."
        ),
    }

    files: dict[str, str] = Field(default={})
    """Only text."""
    entry_points: tuple[str, ...] = Field(min_length=1)
    """The only names that the tests take from the submission."""
    setup: str = ""
    """Imports and helpers that the tests use. Runs first, and only in the checker."""
    tests: str
    """Passes by running to its end. Its `test_*` functions and test classes are then run too."""
    solution: str | None = None
    """A whole `solution.py` that passes."""
    time_limit_s: float = Field(default=10.0, gt=0, allow_inf_nan=False)
    """The CPU time that the submission may use over all tests."""
    call_limit_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The least that one call may use. It grows with the time that the tests themselves take."""
    written_for_one_process: bool = False
    """Whether its makers run the tests beside the solution. If they need that, so do we."""


def function_prompt(statement: str, starter: str) -> str:
    """What the model reads: the problem, the code to start from, and how to answer."""
    parts = [statement.strip()]
    if starter.strip():
        parts.append(f"`{SOLUTION_FILE}` starts as:\n\n```python\n{starter.strip()}\n```")
    parts.append(
        f"Write your code in `{SOLUTION_FILE}` if you can edit files, or else give it as your "
        "answer. Hidden tests grade it, and no other file is kept."
    )
    return "\n\n".join(parts)
