"""HumanEval+ and MBPP+ as EvalPlus's own grader reads them: inputs, with no expected outputs."""

import json
import re

from envserver import Row
from envserver_coding.functions.formats import humaneval, mbpp
from envserver_coding.functions.formats.evalplus_rules import SPECIAL_ORACLES, with_tests
from envserver_coding.functions.formats.problem import (
    Problem,
    function_format,
    function_name,
    python,
)
from envserver_coding.rows import written_id

_INPUTS = ("base_input", "plus_input")
_DOCSTRING = re.compile(r'"""((?:(?!""").)*)"""', re.DOTALL)

# JSON has lost these types of MBPP's arguments. Each argument's are given from the outside in,
# and the last argument's hold for any after it.
_TASKS_BY_TYPES = {
    ("tuple",): "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 "
    "744 809",
    ("list tuple",): "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780",
    ("list tuple", ""): "75 413 444 753",
    ("tuple", ""): "250 307 405 446 617 720 763 808",
    ("", "tuple"): "106 750",
    ("tuple tuple",): "259 278 401 445",
    ("tuple ...",): "580 615 791",
    ("dict tuple", ""): "722",
    ("list set",): "115",
    ("float", "complex"): "124",
    ("complex",): "252",
}
_TYPES = {task: types for types, tasks in _TASKS_BY_TYPES.items() for task in tasks.split()}


def read(row: Row) -> Problem:
    if "base_input" in row:
        row.ignore("test", "assertion")  # the original asserts, on those same inputs
    if docstring := _DOCSTRING.fullmatch(row.text("prompt").strip()):
        problem = _read_mbpp(row, docstring[1].strip())
        types = _TYPES.get(written_id(row).rpartition("/")[2], ("",))
    else:
        problem, types = humaneval.read_untested(row), ("",)
    if problem.solution is None:
        raise row.error("canonical_solution", "is missing, and the expected outputs come from it")

    inputs = [each for field in _INPUTS if (each := _inputs(row, field))]
    if not inputs:
        raise row.error("plus_input", "is empty, as is `base_input`, so any answer would pass")
    options = f"{types!r}, {row.number('atol') if 'atol' in row else 0}"
    if oracle := SPECIAL_ORACLES.get(problem.entry_points[0]):
        options += f", lambda inp, out, exp, atol: {oracle}"
    tests = "".join(f"_pair.check({_as_json(row, each)!r}, {options})\n" for each in inputs)
    return with_tests(row, problem, tests)


def _read_mbpp(row: Row, text: str) -> Problem:
    name = function_name(row, row.text("entry_point"))
    code = python(row, "canonical_solution", row.text("canonical_solution"))
    if name not in code.functions():
        raise row.error("entry_point", f"`canonical_solution` defines no function {name!r}")
    statement, _, example = text.partition("\nassert ")
    if example:
        statement = mbpp.with_example(statement.strip(), f"assert {example}")
    return Problem(statement, code.stubs([name]), [name], setup="", tests="", solution=code.source)


def _inputs(row: Row, field: str) -> list[object]:
    match row.nested(field) if field in row else []:
        case list(calls) if all(isinstance(arguments, list) for arguments in calls):
            return calls
        case "[]" | "{}":
            return []
        case dict(empty) if not empty:  # as for Mbpp/793
            return []
        case other:
            raise row.error(field, f"expected a list of argument lists, found {other!r:.60}")


def _as_json(row: Row, inputs: list[object]) -> str:
    try:
        return json.dumps(inputs)
    except (TypeError, ValueError, RecursionError) as error:
        raise row.error("plus_input", f"it or `base_input` is not JSON: {error}") from error


FORMAT = function_format("EvalPlus", ("prompt", "entry_point", "plus_input"), read)
