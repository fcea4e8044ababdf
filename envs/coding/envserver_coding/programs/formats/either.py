"""Makes a program task or a function task of a published problem, as its tests demand."""

import re

from envserver import Row, Task
from envserver_coding.programs.formats.calls import called_task, checked_task
from envserver_coding.programs.formats.cases import (
    as_published,
    cases_of,
    function_called_by,
    pairs_in,
)
from envserver_coding.programs.formats.problem import Problem, program_task
from envserver_coding.programs.formats.published import Published
from envserver_coding.programs.formats.solutions import reference_among
from envserver_coding.programs.imports import imports_for

_PRINTS = re.compile(r"print|stdout|write")


def task_of(row: Row, given: Published) -> Task:
    match given.tests:
        case {"functional": str(tests)}:
            return checked_task(row, given, tests)
    pairs = pairs_in(row, given.tests_field, given.tests)
    called = function_called_by(given.tests)
    if name := called or given.function:
        return called_task(row, given, name, pairs)
    if called is not None:
        raise row.error(given.tests_field, "calls a function, but the row does not name it")

    reference = reference_among(row, given.solutions, lambda s: bool(_PRINTS.search(s.source)))
    statement = given.statement
    if starter := given.starter.strip():
        if reference is None and "class Solution" in starter:
            message = "is a class, but the cases name no function of it, and no program is given"
            raise row.error("starter_code", message)
        statement += f"\n\nYou may start from this code:\n\n```python\n{starter}\n```"
    implied = imports_for(reference.source) if reference and "np." in reference.source else []
    problem = Problem(
        statement=statement,
        statement_field=given.statement_field,
        cases=cases_of(row, given.tests_field, as_published(pairs)),
        cases_field=given.tests_field,
        time_limit_s=given.time_limit_s,
        memory_mb=given.memory_mb,
        solution=reference.source if reference else None,
        accepted=[*given.solutions, *implied],
        is_lenient=True,
    )
    return program_task(row, problem)
