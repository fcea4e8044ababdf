"""Asks a generator's own scorer about an answer that has passed its screen."""

import contextlib
import json
import re
import signal
import sys
import time
from fractions import Fraction
from typing import Any

from sympy import parse_expr

from .entries import dataset_of, entry_of

# As long as the imports have taken, so that a slow or emulated machine gets more.
LIMIT_S = max(5.0, time.process_time())
sys.dont_write_bytecode = True


def _is_right(name: str, answer: str, entry: Any) -> bool:
    if name == "coin_flip":  # its scorer pays in full for any start of the number, such as 0
        return abs(Fraction(answer) - Fraction(entry["answer"])) <= min(
            Fraction(1, 10**4), Fraction(entry["answer"]) / 100
        )
    # One scorer takes a near miss. The other takes any four numbers, and rounds down.
    if name in ("countdown", "puzzle24"):
        puzzle = entry["metadata"]
        used = sorted(map(int, re.findall(r"\d+", answer)))
        return used == sorted(puzzle["numbers"]) and parse_expr(answer) == puzzle.get("target", 24)
    return bool(dataset_of(name).score_answer(answer, entry) >= 1 - 1e-9)


def main() -> None:
    name, index, question, answer = json.loads(input())
    verdicts, sys.stdout, is_right = sys.stdout, sys.stderr, False  # some generators print
    entry = entry_of(name, index)
    if entry["question"] != question:
        raise RuntimeError("The sandbox's Python generates another puzzle than the server's.")
    signal.setitimer(signal.ITIMER_PROF, LIMIT_S)
    with contextlib.suppress(Exception):  # some scorers raise on what they cannot read
        is_right = _is_right(name, answer, entry)
    print(json.dumps(is_right), file=verdicts, flush=True)
