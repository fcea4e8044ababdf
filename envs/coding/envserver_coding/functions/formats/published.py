"""What the sets share whose tests were written to see all of the solution's module."""

from collections.abc import Sequence

from envserver import Row
from envserver_coding.functions.formats.problem import Problem, python
from envserver_coding.functions.snippet import Snippet

_LEVELS = {"easy": 1, "medium": 2, "hard": 3}


def published(
    row: Row,
    statement: str,
    starter: str,
    solution: Snippet,
    tests_field: str,
    entry_points: Sequence[str],
    time_limit_s: float,
    *,
    as_of_2023: bool = False,
) -> Problem:
    """The tests take the entry points from the submission, and all else from the reference."""
    tests = python(row, tests_field, row.text(tests_field))
    used = tests.used_names() | tests.names_from("solution")
    if used.isdisjoint(entry_points):
        wanted = repr(entry_points[0]) if entry_points else "anything that the solution defines"
        raise row.error(tests_field, f"never uses {wanted}, so any answer would pass")
    return Problem(
        statement=statement,
        starter=starter,
        entry_points=entry_points,
        setup=solution.providing(used - tests.top_level_names(), without=entry_points),
        tests=tests.without_main_block(),
        solution=solution.source,
        settings={"written_for_one_process": True},
        time_limit_s=time_limit_s,
        as_of_2023=as_of_2023,
    )


def taken_by(tests: Snippet, solution: Snippet) -> list[str]:
    """What the solution defines, and the tests use without defining it."""
    taken = (tests.used_names() - tests.bound_names()) | tests.names_from("solution")
    redefined = tests.definitions()
    return [name for name in solution.own_names() if name in taken and name not in redefined]


def level_of(difficulty: object) -> int | None:
    return _LEVELS.get(str(difficulty).strip().lower())
