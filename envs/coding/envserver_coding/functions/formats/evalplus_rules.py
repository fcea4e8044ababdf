"""How EvalPlus grades, in whichever of its files a task comes."""

import re
from dataclasses import replace

from envserver import Row
from envserver_coding.functions.formats.problem import Problem
from envserver_coding.rows import common_fields

# It gives a minute to the original inputs, and another to the added ones.
_TIME_LIMIT_S = 124.0
_CALL_LIMIT_S, _MEMORY_MB = 4.0, 4096

_AS_SETS = (
    "Diff",
    "common_in_nested_lists",
    "extract_singly",
    "find_char_long",
    "find_dissimilar",
    "intersection_array",
    "larg_nnum",
    "similar_elements",
)
_AS_MATCHES = ("check_str", "text_match_three", "text_starta_endb")

SPECIAL_ORACLES = {
    **dict.fromkeys(_AS_SETS, "set(out) == set(exp)"),
    **dict.fromkeys(_AS_MATCHES, "(out is not None and out is not False) == bool(exp)"),
    "find_zero": "abs(sum(c * float(out) ** n for n, c in enumerate(inp[0]))) <= atol",
    # These statements have a second reading: the upright height, and digits aligned at the right.
    "surface_Area": (
        "out in (exp, round(inp[0] ** 2 + 2 * inp[0] * (inp[0] ** 2 / 4 + inp[1] ** 2) ** 0.5))"
    ),
    "digit_distance_nums": (
        "out in (exp, sum(abs(inp[0] // 10**n % 10 - inp[1] // 10**n % 10)"
        " for n in range(len(str(max(inp))))))"
    ),
}
"""For functions with several right results: Python that says whether `out` is one, given the
arguments `inp`, the reference's result `exp`, and `atol`. They travel with the tests, since a
submission can read the checker's own modules."""


def with_tests(row: Row, problem: Problem, tests: str) -> Problem:
    """`tests` can use `_pair`, which runs the reference beside the submission."""
    name = problem.entry_points[0]
    opening = f"from .evalplus import Pair\n_pair = Pair({name}, {problem.solution!r})\n"
    given = common_fields(row)
    packages = given["packages"]
    if not any(re.match(r"numpy(?![\w-])", each, re.IGNORECASE) for each in packages):
        packages = (*packages, "numpy")
    settings = {
        "packages": packages,
        "time_limit_s": given.get("time_limit_s", _TIME_LIMIT_S),
        "call_limit_s": _CALL_LIMIT_S,
        "limits": {"memory_mb": _MEMORY_MB},
    }
    return replace(problem, tests=opening + tests, settings=settings)
