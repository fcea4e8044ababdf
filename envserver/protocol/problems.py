"""Says in one line what pydantic found wrong."""

from pydantic import ValidationError

MOST_PROBLEMS = 5


def describe_problems(error: ValidationError) -> str:
    """Names the fields. Their values are left out: they may be huge, or secret."""
    problems = []
    for problem in error.errors(include_input=False)[:MOST_PROBLEMS]:
        field = ".".join(map(str, problem["loc"]))[:200]
        unknown = problem["type"] == "extra_forbidden"
        message = "Unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
