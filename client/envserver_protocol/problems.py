"""Says in one line what pydantic found wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

MOST_PROBLEMS = 5


def describe_problems(errors: Sequence[Mapping[str, Any]]) -> str:
    """Takes `ValidationError.errors()`. Values are left out: they may be huge, or secret."""
    problems = []
    for error in errors[:MOST_PROBLEMS]:
        field = ".".join(map(str, error["loc"]))[:200]
        unknown = error["type"] == "extra_forbidden"
        message = "Unknown key" if unknown else error["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
