"""MBPP: a statement in words, a whole solution, and a list of asserts."""

import logging

from envserver import Row
from envserver_coding.functions.formats.problem import (
    Problem,
    function_format,
    join,
    python,
    python_lines,
)

logger = logging.getLogger(__name__)


def read(row: Row) -> Problem:
    if "challenge_test_list" in row and row.texts("challenge_test_list") not in ([], ["[]"]):
        logger.warning("Task %s: as in MBPP's own results, challenge_test_list is not run.", row.id)
    code = python(row, "code", row.text("code"))
    tests = python_lines(row, "test_list")
    imports = python_lines(row, "test_imports")
    fixtures = python_lines(row, "test_setup_code")
    used = tests.used_names() | fixtures.used_names()
    entry_points = [name for name in code.functions() if name in used]
    if not entry_points:
        raise row.error("test_list", "uses no top-level function of `code`")

    # The tests of a few tasks build their arguments from a class of the solution.
    kinds = (code.definitions().keys() - code.functions().keys()) & used
    classes = code.providing(kinds - tests.bound_names() - fixtures.bound_names())
    setup_parts = [*code.imports_of(used - imports.bound_names()), imports.source, classes]
    test_parts = [tests.source]
    if fixtures.used_names().isdisjoint(entry_points):
        setup_parts.append(fixtures.source)
    else:
        # The entry points are bound only after the setup has run.
        test_parts.insert(0, fixtures.source)

    statement = row.text("prompt" if "prompt" in row else "text").strip()
    cases = [case.strip() for case in row.texts("test_list") if case.strip()]
    # Showing an only test would show all that the grader asks.
    if len(cases) > 1:
        statement = with_example(statement, cases[0])
    return Problem(
        statement=statement,
        starter=join([classes, code.stubs(entry_points)]),
        entry_points=entry_points,
        setup=join(setup_parts),
        tests=join(test_parts),
        solution=code.source,
    )


def with_example(statement: str, example: str) -> str:
    return f"{statement}\n\nFor example:\n\n```python\n{example}\n```"


SANITIZED = function_format("sanitized MBPP", ("prompt", "code", "test_list"), read)
FULL = function_format("full MBPP", ("text", "code", "test_list"), read)
