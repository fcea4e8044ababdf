"""What the formats of function tasks share."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver import Row, TaskFormat
from envserver_coding.functions.libraries import (
    libraries_for_tests,
    libraries_in,
    packages_for,
    unknown_among,
)
from envserver_coding.functions.snippet import Snippet, parsed, snippet_of
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask, function_prompt
from envserver_coding.rows import common_fields


@dataclass(frozen=True)
class Problem:
    """The parts of a task that each format keeps in its own way."""

    statement: str
    starter: str
    entry_points: Sequence[str]
    setup: str
    tests: str
    solution: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Other fields of the task."""
    time_limit_s: float | None = None
    """The set's own, for a row that has none."""
    as_of_2023: bool = False
    """Whether the set needs the versions that its libraries had then."""
    libraries: Sequence[str] = ()
    """Those that it needs without importing them."""


def function_format(
    name: str,
    columns: Sequence[str],
    read: Callable[[Row], Problem],
    matches: Callable[[Row], bool] | None = None,
    identify: Callable[[Row], Mapping[str, object]] | None = None,
) -> TaskFormat:
    """The format whose rows `read` turns into function tasks. None of their code is run."""

    def parse(row: Row) -> FunctionTask:
        problem = read(row)
        fields = {**common_fields(row), **problem.settings}
        if problem.time_limit_s is not None:
            fields.setdefault("time_limit_s", problem.time_limit_s)
        if not (fields["packages"] or fields["image"]):
            fields["packages"] = _packages(row, problem)
        return FunctionTask(
            prompt=function_prompt(problem.statement, problem.starter),
            files={SOLUTION_FILE: problem.starter},
            entry_points=problem.entry_points,
            setup=problem.setup,
            tests=problem.tests,
            solution=problem.solution,
            **fields,
        )

    return TaskFormat(name, columns, parse, matches, identify)


def _packages(row: Row, problem: Problem) -> tuple[str, ...]:
    code = (problem.solution or "", problem.starter, problem.setup)
    libraries = libraries_for_tests(problem.tests).union(
        problem.libraries, *map(libraries_in, code)
    )
    if unknown := unknown_among(libraries):
        raise row.error(
            "packages",
            f"the task imports {', '.join(unknown)}, for which no package with wheels is known; "
            "list all that it needs in this column",
        )
    return packages_for(libraries, as_of_2023=problem.as_of_2023)


def function_name(row: Row, text: str) -> str:
    name = text.strip()
    if not name.isidentifier() or keyword.iskeyword(name):
        raise row.error("entry_point", f"expected the name of a function, found {name!r:.60}")
    return name


def python(row: Row, field: str, source: str, hint: str = "") -> Snippet:
    try:
        return snippet_of(source)
    except SyntaxError as error:
        at = f" in {error.text.strip()!r:.80}" if error.text else ""
        message = f"is not valid Python: {error.msg}{at}"
        raise row.error(field, f"{message}; {hint}" if hint else message) from error


def python_lines(row: Row, field: str) -> Snippet:
    """A field that holds Python as one text or a list of them. Empty if the row lacks it."""
    return python(row, field, join(row.texts(field)) if field in row else "")


def parse_unfinished(source: str) -> Snippet | None:
    """Parse starter code, which may end in a `def` line with no body."""
    return parsed(source) or parsed(f"{source.rstrip()}\n    pass\n")


def join(parts: Sequence[str]) -> str:
    return "\n".join(part for part in parts if part.strip())
