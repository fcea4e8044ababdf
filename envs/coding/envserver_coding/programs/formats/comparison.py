"""Infers how outputs are compared, from a problem's statement and its cases."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from envserver_coding.programs.formats.statement import Statement
from envserver_coding.programs.task import Case, IgnoreCase

DEFAULT_TOLERANCE = 1e-6
# The start of some cases tells enough, and a row may hold hundreds of megabytes.
SAMPLED_CASES, SAMPLED_CHARACTERS = 100, 1000
YES_AND_NO = {"yes", "no"}
_DECIMAL = re.compile(r"(?<!\S)-?(\d+)\.(\d+)(?!\S)")
_WORD = re.compile(r"[A-Za-z]+")
_TOLERANCE = re.compile(
    r"""
    \b(?: (?:error|differ|precision|accura|toleran)[^.]{0,100}? | within\ (?=[^a-z]{1,15}\ of\b) )
    (?: (?:10\ ?\^?\ ?[{(]?\ ?|1e)-\ ?(?P<power>\d{1,2}) | 0\.(?P<zeros>0+)1 )\b
    """,
    re.VERBOSE,
)
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_PLACES = re.compile(
    rf"""
    \b(\d\d?|{"|".join(_NUMBERS)})(?:-?th|nd|rd)?[ -](?:correct\ |exact\ )?
    (?: decimals?\b | places\b
      | (?:digits?|signs?|characters?)\ (?:after|past|behind|to\ the\ right\ of)\ (?:the\ |a\ )?
        (?:decimal|point|comma|dot|radix)
      | digits\ of\ (?:precision|accuracy) | fractional\ digits )
    """,
    re.VERBOSE,
)
_ON_OUTPUT = re.compile(r"print|output|answer|round|result|return|display|accura|precis")
_ON_INPUT = re.compile(r"\b(?:given|specified) (?:with|to)|\binput (?:has|contains|consists)")
_ANY_CASE = re.compile(
    r"""
    case[ -]insensitiv | not\ case[ -]sensitive | case\ (?:\w+\ ){0,4}(?:does\ not|doesn't)\ matter
    | (?:print|output|display|answer|letter|writ).*\b(?:any|arbitrary|either)\ (?:letter\ )?
      (?:case|register|capitali[sz]ation)\b
    | \b(?:may|can)\b.*(?:print|output|display).*
      \b(?:upper|lower)[ -]?(?:case)?\ or\ (?:in\ )?(?:upper|lower)[ -]?case
    | choose\ the\ case
    """,
    re.VERBOSE,
)


def stated_tolerance(statement: Statement) -> float | None:
    if not (stated := _TOLERANCE.search(statement.whole)):
        return None
    return 10.0 ** -(int(stated["power"]) if stated["power"] else len(stated["zeros"]) + 1)


def rule_for_numbers(
    statement: Statement, cases: Sequence[Case], *, by_value: bool
) -> dict[str, Any]:
    """The task's fields. With `by_value`, 2.0 is taken for 2 even where no error is allowed."""
    if (tolerance := stated_tolerance(statement)) is not None:
        return {"tolerance": tolerance}
    found = (_DECIMAL.finditer(case.output) for case in cases if "." in case.output)
    if not (decimals := [decimal for each in found for decimal in islice(each, 20)]):
        # No tolerance where all answers are whole, or a large one could be missed by a little.
        return {"absolute": by_value}
    lengths = {len(each[2]) for each in decimals}
    for sentence in statement.sentences_with("decimal", "digit", "places", "point"):
        asked = _PLACES.search(sentence)
        if asked and _ON_OUTPUT.search(sentence) and not _ON_INPUT.search(sentence):
            places = int(asked[1]) if asked[1].isdigit() else _NUMBERS.index(asked[1])
            if max(lengths) > places or re.search(r"at least|(?:less|fewer) than", sentence):
                return {"tolerance": 10.0**-places, "absolute": places < 6}
            if "exactly" in sentence or "round" in sentence:
                return {"absolute": by_value or "exactly" not in sentence}
            return {"tolerance": 10.0**-places / 2, "absolute": places < 6}
    # As in sums of money, where a relative error would hide the last places.
    is_fixed = lengths in ({2}, {3}) and any(len(e[1]) + len(e[2]) > 6 for e in decimals)
    return {"tolerance": DEFAULT_TOLERANCE, "absolute": is_fixed}


def rule_for_case(statement: Statement, cases: Sequence[Case], default: IgnoreCase) -> IgnoreCase:
    """`default` is the rule of the set's makers."""
    sample = [
        (case.input[:SAMPLED_CHARACTERS], _WORD.findall(case.output, 0, SAMPLED_CHARACTERS))
        for case in cases[:SAMPLED_CASES]
    ]
    words = {word for _, printed in sample for word in printed}
    if not words:
        return default
    is_allowed = any(map(_ANY_CASE.search, _sentences_on_case(statement)))
    if not (is_allowed or default is True):
        return default
    if not _case_is_the_answer(statement, sample, words):
        return True
    has_verdicts = any(
        word.lower() in YES_AND_NO and word.lower() not in given.lower()
        for given, printed in sample
        for word in printed
    )
    return "yes and no" if has_verdicts or default == "yes and no" else False


def _sentences_on_case(statement: Statement) -> list[str]:
    """Not those on how the input is to be compared."""
    sentences = statement.sentences_with("case", "register", "capitali")
    return [e for e in sentences if re.search(r"print|output|display|answer|\byes\b|choose", e)]


def _case_is_the_answer(
    statement: Statement, sample: Sequence[tuple[str, list[str]]], words: set[str]
) -> bool:
    """Whether outputs hold text that the program works out, in a problem that has both cases."""
    named = set(_WORD.findall(statement.before_examples)) | YES_AND_NO
    computed = {word for word in words if word.lower() not in named}
    for given, printed in sample:
        echoed = set(_WORD.findall(given.lower()))
        computed.update(word for word in printed if word.lower() in echoed)
    spellings = {word for word in words if word.lower() not in YES_AND_NO}
    if len({word.lower() for word in spellings}) < len(spellings):
        return True
    letters = "".join([*computed, *(given for given, _ in sample)])
    return bool(computed) and letters not in (letters.lower(), letters.upper())
