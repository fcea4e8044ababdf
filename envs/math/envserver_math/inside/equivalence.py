"""Asks math-verify whether some answers all equal the right one. Each question has its own fork."""

import json
import logging
import signal
import sys
import time
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

RIGHT, WRONG = 10, 11
ONLY_LATEX = [LatexExtractionConfig()]
# The parser learns its grammar as it goes, and sympy imports as it goes. A fork would forget both.
WARM_UP = [
    ("\\frac{3}{4}", "0.76"),
    ("-12", "-\\frac{5\\sqrt{2}}{3}"),
    ("2x^2 - 3x + 1", "(x - 1)(2x + 1)"),
    ("3 \\pm 2\\sqrt{2}", "-2, 1"),
    ("(1, -2)", "(-\\infty, 2] \\cup [3, 5)"),
    ("y = 2x + 3", "x = 4"),
    ("1 - 12i", "\\frac{\\pi}{2} + 2^{10}"),
    ("\\begin{pmatrix} 1 \\\\ 2/3 \\end{pmatrix}", "1\\frac{4}{5}"),
    ("\\sin x", "\\text{A}"),
]


def _parsed(latex: str) -> Any:
    # With any other mode, it would settle for a fraction inside what it cannot parse.
    boxed = f"\\boxed{{{latex}}}"
    return parse(boxed, ONLY_LATEX, extraction_mode="first_match", parsing_timeout=None)


def _is_equal(expected: str, answer: str) -> bool:
    gold, given = _parsed(expected), _parsed(answer)
    return bool(verify(gold, given, allow_set_relation_comp=True, timeout_seconds=None))


def main() -> None:
    expected, *answers = json.load(sys.stdin)
    # Unlike the library's own alarm, this also ends a long operation in C.
    signal.setitimer(signal.ITIMER_PROF, LIMIT_S)
    sys.exit(RIGHT if all(_is_equal(expected, each) for each in answers) else WRONG)


logging.disable()
sys.dont_write_bytecode = True
for _pair in WARM_UP:
    _is_equal(*_pair)
# As long as all of the above has taken, so that a slow or emulated machine gets more.
LIMIT_S = max(2.0, time.process_time())
