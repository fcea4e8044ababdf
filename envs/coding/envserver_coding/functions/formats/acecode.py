"""AceCode: a question and asserts. Its reference is a model's answer that passed them all."""

import sys

from envserver import Row
from envserver_coding.functions.formats.problem import Problem, function_format, join, python_lines
from envserver_coding.functions.snippet import Snippet, parsed, without_builtins
from envserver_coding.reading.functions import functions_in

_ALIASES = {"np": "import numpy as np", "pd": "import pandas as pd"}


def read(row: Row) -> Problem:
    tests = python_lines(row, "test_cases")
    lacking = without_builtins(tests.used_names() - tests.bound_names())
    # The asserts run in the answer's module, and count on its imports.
    modules = (lacking & sys.stdlib_module_names) - tests.called_names()
    imports = [f"import {name}" for name in sorted(modules)]
    imports += [line for name, line in _ALIASES.items() if name in lacking]
    names = sorted(lacking - modules - _ALIASES.keys())
    solution = _reference(row, names)
    if solution and (own := [name for name in solution.own_names() if name in names]):
        imports, names = [*imports, *solution.imports_of(set(names) - set(own))], own
    if not names:
        raise row.error("test_cases", "use nothing of an answer, so any answer would pass")
    listed = ", ".join(f"`{name}`" for name in names)
    return Problem(
        statement=f"{row.text('question').strip()}\n\nThe tests use {listed}.",
        starter="",
        entry_points=names,
        setup=join(imports),
        tests=tests.source,
        solution=solution.source if solution else None,
        settings={"written_for_one_process": True, "reference_reward": 1.0 if solution else None},
    )


def _reference(row: Row, names: list[str]) -> Snippet | None:
    answers = row.nested("inferences") if "inferences" in row else []
    for answer in answers if isinstance(answers, list) else []:
        match answer:
            case {"pass_rate": 1, "completion": str(reply)}:
                if (code := functions_in(reply, names, "")) and (snippet := parsed(code)):
                    return snippet
    return None


def _has_asserts(row: Row) -> bool:
    return any("assert" in case for case in row.texts("test_cases"))


FORMAT = function_format("AceCode", ("question", "test_cases"), read, _has_asserts)
