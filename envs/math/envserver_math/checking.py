"""Decides whether a reply's final answers are the right one."""

import re
from collections.abc import Awaitable, Callable

from envserver import Score
from envserver_math.reading import final_answers
from envserver_math.spelling import (
    MOST_CHARACTERS,
    is_run_of_numbers,
    number_in,
    squeezed,
    tidied,
    without_units,
)

Library = Callable[[str, list[str]], Awaitable[bool]]
"""Whether all of these answers are equivalent to the expected one."""

_IN_A_BASE = re.compile(r"\w+_\{?\d+\}?")
_CHOICE_AND_TEXT = re.compile(r"\(?([A-J])\)(?!.*(?:\b[A-J]\b|,)).+")
_HAS_NO_DIGIT = re.compile(r"\D*")


async def score_reply(reply: str, expected: str, problem: str, library: Library | None) -> Score:
    """What the spelling settles, as it does for two plain numbers, the library is not asked."""
    expected = tidied(expected)
    stated = final_answers(reply, problem, is_numeric=not _HAS_NO_DIGIT.fullmatch(expected))
    if not stated:
        return Score(0, explanation="The reply commits to no final answer.")
    if any(len(each) > MOST_CHARACTERS for each in stated):
        return Score(0, explanation=f"The final answer is over {MOST_CHARACTERS} characters long.")
    answers = list(dict.fromkeys(_result_of(tidied(each), expected) for each in stated))
    is_right = await _are_equal(expected, answers, problem, library)
    if not is_right and len(answers) > 1 and "," in expected and not number_in(expected):
        # Each member of a list may have a box of its own.
        is_right = await _are_equal(expected, [", ".join(answers)], problem, library)
    read = " and ".join(answers)
    verdict = "right" if is_right else "wrong"
    return Score(int(is_right), explanation=f"The final answer, read as {read:.200}, is {verdict}.")


def _result_of(answer: str, expected: str) -> str:
    """The end of `9 * 2 = 18`, the letter of `(C) 12`, and the exact side of an approximation."""
    if re.fullmatch("[A-J]", squeezed(expected)) and (choice := _CHOICE_AND_TEXT.fullmatch(answer)):
        return choice[1]
    exact, _, rounded = answer.partition("\\approx")
    if rounded and "\\approx" not in expected:
        is_exact = re.search(r"\d|\\", exact.rpartition("=")[2]) and "." not in expected
        answer = (exact if is_exact else rounded).strip()
    if "=" not in expected and not re.search(r"[<>!]=|=.*, .*=", answer):
        return answer.rpartition("=")[2].strip()
    return answer


async def _are_equal(
    expected: str, answers: list[str], problem: str, library: Library | None
) -> bool:
    verdicts = {answer: _by_spelling(expected, answer, problem) for answer in answers}
    if False in verdicts.values():
        return False
    unsettled = [without_units(answer) for answer, verdict in verdicts.items() if verdict is None]
    return not unsettled or (
        library is not None and await library(without_units(expected), unsettled)
    )


def _by_spelling(expected: str, answer: str, problem: str) -> bool | None:
    wanted, given = number_in(expected, problem), number_in(answer, problem)
    if wanted and given:
        return wanted.equals(given)
    if squeezed(answer) == squeezed(expected):
        return True
    if is_run_of_numbers(answer):
        return False
    if _IN_A_BASE.fullmatch(expected) and _IN_A_BASE.fullmatch(answer):
        return False  # the library ignores the base
    # To "Compute 2^{10}", the library would accept 2^{10}.
    if wanted and squeezed(answer) in squeezed(tidied(problem)):
        return False
    return None
