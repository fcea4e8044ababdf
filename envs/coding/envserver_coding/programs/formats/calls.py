"""Makes function tasks of the contest problems whose tests call a function."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from envserver import Row
from envserver_coding.functions.formats.problem import join, python
from envserver_coding.functions.snippet import Snippet, parsed
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask, function_prompt
from envserver_coding.programs.formats.cases import Pair
from envserver_coding.programs.formats.comparison import stated_tolerance
from envserver_coding.programs.formats.judgeable import refuse_several_answers
from envserver_coding.programs.formats.published import Published
from envserver_coding.programs.formats.solutions import packages_of, reference_among
from envserver_coding.programs.formats.statement import Statement
from envserver_coding.programs.imports import imports_for
from envserver_coding.rows import common_fields

CLASS = "Solution"
LEAST_S, MOST_S = 10, 120
# These sets' graders import much for a solution. Starter code runs before any submission.
IMPORTS = """\
from bisect import *
from collections import *
from copy import *
from functools import *
from heapq import *
from itertools import *
from math import *
from operator import *
from random import *
from string import *
from typing import *
from builtins import abs, pow
import bisect, collections, copy, functools, heapq, itertools, math, operator, random, re
import datetime, fractions, io, json, statistics, string, sys, time

sys.setrecursionlimit(50000)
"""
_PYTHON_BLOCK = re.compile(r"```python\n([^`]*)```")
_CHECK = re.compile(r"^check\(((?:Solution\(\)\.)?(\w+))\)\s*\Z", re.MULTILINE)


def called_task(row: Row, given: Published, name: str, pairs: Sequence[Pair]) -> FunctionTask:
    """For arguments and results: as values, as in APPS, or as JSON, as in LiveCodeBench."""
    if not pairs:
        raise row.error(given.tests_field, "has no case, so any answer would pass")
    calls = [_call(row, given.tests_field, number, *pair) for number, pair in enumerate(pairs, 1)]
    starter, reference = _code(row, given, name, len(calls[0][0]))
    function = f"{CLASS}().{name}" if _has_method(starter, name) else name
    try:
        data = json.dumps(calls, separators=(",", ":"))
    except ValueError as error:
        problem = "has an integer of more digits than a call can be given"
        raise row.error(given.tests_field, problem) from error
    tests = f"_check_calls({function}, {data!r}, {_tolerance(given)})\n"
    task = _task(row, given, name, starter, reference, _helpers("results"), tests, len(calls))
    # Or one slow case could spend the time of all the others.
    call_limit_s = None if "time_limit_s" in row else given.time_limit_s
    return task.model_copy(update={"call_limit_s": call_limit_s})


def checked_task(row: Row, given: Published, tests: str, setup: str = "") -> FunctionTask:
    """For Python that defines `check`, and ends by calling it."""
    python(row, given.tests_field, tests)
    if not (call := _CHECK.search(tests)):
        raise row.error(given.tests_field, "does not end in check(Solution().method)")
    starter, reference = _code(row, given, call[2], None, is_method=call[1] != call[2])
    if tolerance := _tolerance(given):
        tests = f"{tests[: call.start()]}check(_tolerant({call[1]}, {tolerance}))\n"
    has_nodes = re.search(r"(?:list|tree)_node|Node\b", tests)
    helpers = [_helpers("results") * bool(tolerance), _helpers("nodes") * bool(has_nodes)]
    setup = join([IMPORTS, *helpers, setup])
    return _task(row, given, call[2], starter, reference, setup, tests, tests.count("assert"))


def _task(
    row: Row,
    given: Published,
    name: str,
    starter: Snippet,
    reference: Snippet | None,
    setup: str,
    tests: str,
    cases: int,
) -> FunctionTask:
    refuse_several_answers(row, given.statement_field, Statement(given.statement))
    nodes = [kind for kind in ("ListNode", "TreeNode") if kind in starter.source]
    start = "\n".join([IMPORTS, *(f"{_node_class(kind)}\n" for kind in nodes), ""])
    solution = reference and start + join([*_lacking_imports(reference), reference.source])
    limit_s = min(max(given.time_limit_s * cases, LEAST_S), MOST_S)
    fields = {"time_limit_s": limit_s, **common_fields(row)}
    if not (fields["packages"] or fields["image"]):
        needs = (
            join([setup, *_lacking_imports(reference), reference.source]) if reference else setup
        )
        fields["packages"] = packages_of(needs, given.solutions)
    return FunctionTask(
        prompt=function_prompt(given.statement, start + starter.source),
        files={SOLUTION_FILE: start + starter.source},
        entry_points=[CLASS if _has_method(starter, name) else name],
        setup=setup,
        tests=tests,
        solution=solution,
        reference_reward=1.0 if solution else None,
        **fields,
    )


def _call(
    row: Row, field: str, number: int, arguments: object, result: object
) -> tuple[list[object], list[object]]:
    """The arguments, and each value that is taken for the result."""
    if isinstance(arguments, list):
        # APPS wraps some results in a list, and does not say which.
        is_wrapped = isinstance(result, list) and len(result) == 1
        return arguments, [result, *(result if isinstance(result, list) and is_wrapped else ())]
    try:
        if isinstance(arguments, str) and isinstance(result, str):
            return [*map(json.loads, arguments.strip().split("\n"))], [json.loads(result)]
    except ValueError as error:
        raise row.error(field, f"case {number} is not JSON: {error}") from error
    raise row.error(field, f"case {number}: expected a list of arguments, found {arguments!r:.60}")


def _code(
    row: Row, given: Published, name: str, arguments: int | None, *, is_method: bool | None = None
) -> tuple[Snippet, Snippet | None]:
    """The starter code and the reference, which both have a function or both a method."""

    def fits(code: Snippet) -> bool:
        if _has_method(code, name):
            return is_method is not False
        return name in code.functions() and not is_method

    if not name.isidentifier():
        raise row.error(given.tests_field, f"expected the name of a function, found {name!r:.60}")
    drafts = map(_with_body, [given.starter, *reversed(_PYTHON_BLOCK.findall(given.statement))])
    if starter := next(filter(fits, filter(None, drafts)), None):
        is_method = _has_method(starter, name)
    reference = reference_among(row, given.solutions, fits)
    if starter is None and reference is not None:
        wanted = CLASS if _has_method(reference, name) else name
        starter = parsed(reference.stubs([wanted], only_methods={name}))
    if starter is None:
        listed = ", ".join(f"arg{n + 1}" for n in range(arguments or 0)) or "*args, **kwargs"
        head = f"class {CLASS}:\n    def {name}(self, " if is_method else f"def {name}("
        starter = python(row, given.tests_field, f"{head}{listed}):\n        pass\n")
    return starter, reference


def _with_body(starter: str) -> Snippet | None:
    """Starter code often ends in a `def` line, or in a comment after one."""
    starter = starter.strip("\n").rstrip()
    indents = re.findall(r"^([ \t]*)def ", starter, re.MULTILINE)
    if not indents:
        return None
    return parsed(f"{starter}\n") or parsed(f"{starter}\n{indents[-1]}    pass\n")


def _has_method(code: Snippet, name: str) -> bool:
    body = getattr(code.definitions().get(CLASS), "body", ())
    return any(getattr(each, "name", None) == name for each in body)


def _lacking_imports(reference: Snippet | None) -> list[str]:
    statements = imports_for(reference.source) if reference else []
    return [each for each in statements if not re.search(rf"\b{each.split()[1]}\b[ ,\n]", IMPORTS)]


def _tolerance(given: Published) -> float:
    return stated_tolerance(Statement(given.statement)) or 0.0


@functools.cache
def _node_class(kind: str) -> str:
    return Snippet(_helpers("nodes")).providing([kind])


@functools.cache
def _helpers(name: str) -> str:
    return (Path(__file__).parent / "inside" / f"{name}.py").read_text()
