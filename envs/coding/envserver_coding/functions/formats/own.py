"""envserver's format: a statement and tests, from which the rest is inferred."""

from collections.abc import Sequence

from envserver import Row
from envserver_coding.functions.formats.problem import (
    Problem,
    function_format,
    function_name,
    join,
    parse_unfinished,
    python,
    python_lines,
)
from envserver_coding.functions.snippet import Snippet, without_builtins


def read(row: Row) -> Problem:
    tests = python_lines(row, "tests")
    setup = python_lines(row, "setup")
    solution = python(row, "solution", row.text("solution") if "solution" in row else "")
    starter = row.text("starter") if "starter" in row else ""
    if not tests.source:
        raise row.error("tests", "is missing or empty")

    used = tests.used_names() | setup.used_names()
    undefined = used - tests.bound_names() - setup.bound_names()
    imported = tests.names_from("solution") | setup.names_from("solution")
    used, undefined = used | imported, undefined | imported
    entry_points = _declared_entry_points(row) or _infer_entry_points(
        row, undefined, code=[parse_unfinished(starter) or Snippet(""), solution]
    )
    if used.isdisjoint(entry_points):
        raise row.error("tests", f"never use {entry_points[0]!r}, so any answer would pass")

    statement = row.text("prompt").strip()
    starter = starter or solution.stubs(entry_points)
    if not starter:
        statement += f"\n\nThe tests call {', '.join(f'`{name}`' for name in entry_points)}."
    return Problem(
        statement=statement,
        starter=starter,
        entry_points=entry_points,
        setup=join([*solution.imports_of(undefined - set(entry_points)), setup.source]),
        tests=tests.source,
        solution=solution.source or None,
    )


def _declared_entry_points(row: Row) -> list[str]:
    texts = row.texts("entry_point") if "entry_point" in row else []
    names = (function_name(row, name) for text in texts for name in text.split(","))
    return list(dict.fromkeys(names))


def _infer_entry_points(row: Row, undefined: set[str], code: Sequence[Snippet]) -> list[str]:
    """What `code` defines and the tests need, or else the only name that they lack."""
    defined = dict.fromkeys(name for snippet in code for name in snippet.definitions())
    if needed := [name for name in defined if name in undefined]:
        return needed
    candidates = sorted(without_builtins(undefined))
    if len(candidates) != 1:
        could_be = f" (it could be {' or '.join(candidates)})" if candidates else ""
        raise row.error(
            "entry_point", f"is missing, and the tests do not tell{could_be}; name the function"
        )
    return candidates


FORMAT = function_format("envserver's format", ("prompt", "tests"), read)
