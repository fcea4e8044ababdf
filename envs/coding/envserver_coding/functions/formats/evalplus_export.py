"""HumanEval+ and MBPP+ in the layouts of HumanEval and MBPP: the `-OriginFmt` files, and the Hub's.

`test` holds all inputs and results. It runs as published, but for the faults that `_mended` names.
"""

import re

from envserver import Row
from envserver_coding.functions.formats import humaneval, mbpp
from envserver_coding.functions.formats.evalplus_rules import SPECIAL_ORACLES, with_tests
from envserver_coding.functions.formats.problem import Problem, function_format, python
from envserver_coding.functions.snippet import Snippet

_LOOPS = ("(inp, exp) in enumerate(zip(inputs, results)):", ", ref_func(*inp), ")
_DATA = re.compile(r"^( *(?:inputs|results) = )\[.{1000,}\]$", re.MULTILINE)
_LOOP_BODY = re.compile(
    r"""
    (?<=enumerate\(zip\(inputs,\ results\)\):\n)
    (?P<indent>\ +) assert[^\n]{,200}? (?P<call>\w+\(\*inp\)) [^\n]{,200} \ (?P<atol>[\d.e-]+)\)? $
    """,
    re.VERBOSE | re.MULTILINE,
)


def _is_exported(row: Row) -> bool:
    return any(loop in row.text("test") for loop in _LOOPS)


def _read_humaneval(row: Row) -> Problem:
    problem = humaneval.read_untested(row)
    if problem.solution is None:
        raise row.error("canonical_solution", "is missing, and the time limits come from it")
    if "check" not in _outline(row).functions():
        raise row.error("test", "defines no function `check`")
    return _paired(row, problem, f"{row.text('test')}\ncheck({problem.entry_points[0]})\n")


def _read_mbpp(row: Row) -> Problem:
    problem = mbpp.read(row)
    if _outline(row).used_names().isdisjoint(problem.entry_points):
        raise row.error("test", f"never uses {problem.entry_points[0]!r}")
    if _is_exported(row):  # then it has the inputs of `test_list` too
        return _paired(row, problem, row.text("test"))
    return with_tests(row, problem, f"{problem.tests}\n{row.text('test')}")


def _outline(row: Row) -> Snippet:
    """`test` without its data, which would take ten times as long to parse as the rest."""
    return python(row, "test", _DATA.sub(r"\1[]", row.text("test")))


def _paired(row: Row, problem: Problem, tests: str) -> Problem:
    name = problem.entry_points[0]
    return with_tests(row, problem, f"{name} = _pair.call\n{_mended(tests, name)}")


def _mended(tests: str, name: str) -> str:
    # As exported, the oracle of HumanEval/32 fails every answer, and those of matches pass any.
    if oracle := SPECIAL_ORACLES.get(name):
        body = rf"assert (lambda inp, out, exp, atol: {oracle})(inp, \g<call>, exp, \g<atol>)"
        tests = _LOOP_BODY.sub(rf"\g<indent>{body}", tests)
    # NumPy broadcasts, so it would take [7] for [], and 1.0 for [1.0, 1.0].
    tests = tests.replace(
        "assert np.allclose(out, exp,",
        "assert np.shape(out) == np.shape(exp) and np.allclose(out, exp,",
    )
    # This copy of the reference would run a second time, for results of up to a gigabyte.
    return tests.replace(", ref_func(*inp), ", ", _pair.expected, ")


FORMATS = (
    function_format("HumanEval+", humaneval.FORMAT.columns, _read_humaneval, matches=_is_exported),
    function_format("MBPP+", (*mbpp.SANITIZED.columns, "test"), _read_mbpp),
)
