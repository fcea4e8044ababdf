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

RIGHT, WRONG = 10, 11
# As long as the imports have taken, so that a slow or emulated machine gets more.
LIMIT_S = max(5.0, time.process_time())
sys.dont_write_bytecode = True


def _is_right(name: str, answer: str, entry: Any) -> bool:
    if name == "coin_flip":  # its scorer pays in full for any start of the number, such as 0
        return abs(Fraction(answer) - Fraction(entry["answer"])) <= min(
            Fraction(1, 10**4), Fraction(entry["answer"]) / 100
        )
    if name == "puzzle24":  # its scorer takes any four numbers, and rounds down
        used = sorted(map(int, re.findall(r"\d+", answer)))
        return used == sorted(entry["metadata"]["numbers"]) and bool(parse_expr(answer) == 24)
    return bool(dataset_of(name).score_answer(answer, entry) >= 1 - 1e-9)


def main() -> None:
    name, index, question, answer = json.load(sys.stdin)
    entry = entry_of(name, index)
    if entry["question"] != question:
        raise RuntimeError("The sandbox's Python generates another puzzle than the server's.")
    signal.setitimer(signal.ITIMER_PROF, LIMIT_S)
    with contextlib.suppress(Exception):  # some scorers raise on what they cannot read
        sys.exit(RIGHT if _is_right(name, answer, entry) else WRONG)
    sys.exit(WRONG)
