"""HumanEval: the prompt is the start of the solution, and the tests are a function `check`."""

from dataclasses import replace

from envserver import Row
from envserver_coding.functions.formats.problem import (
    Problem,
    function_format,
    function_name,
    parse_unfinished,
    python,
)

_PLAIN_TESTS_HINT = "if this is not a HumanEval row, use --map tests=test"


def read(row: Row) -> Problem:
    problem = read_untested(row)
    tests = python(row, "test", row.text("test"))
    if "check" not in tests.functions():
        raise row.error("test", f"defines no function `check`; {_PLAIN_TESTS_HINT}")
    return replace(problem, tests=f"{tests.source}\n\ncheck({problem.entry_points[0]})\n")


def read_untested(row: Row) -> Problem:
    entry_point = function_name(row, row.text("entry_point"))
    starter = row.text("prompt")
    if not starter.rstrip(" \t").endswith("\n"):
        starter += "\n"
    setup = parse_unfinished(starter) or python(row, "prompt", starter, hint=_PLAIN_TESTS_HINT)
    if entry_point not in setup.functions():
        raise row.error("entry_point", f"`prompt` defines no function {entry_point!r}")

    solution = None
    if "canonical_solution" in row:
        solution = python(row, "canonical_solution", starter + row.text("canonical_solution"))
    return Problem(
        statement=f"Complete the function `{entry_point}`.",
        starter=starter,
        entry_points=[entry_point],
        setup=setup.source,
        tests="",
        solution=solution.source if solution else None,
    )


FORMAT = function_format("HumanEval", ("prompt", "entry_point", "test"), read)
