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
    \b(?: (?:error|differ(?!ent)|deviat|precision|accura|toleran|epsilon)[^.]{0,100}?
        | within\ (?=[^a-df-z]{1,15}\ (?:of|from)\b)
        | (?:correct|accepted)\ (?:to|within|up\ to)\  )
    (?: (?: (?:(?P<times>[1-9])\ ?(?:\\cdot|\\times|[·\u00d7x])\ ?)?10\ ?\^?\ ?[{(]?\ ?
          | (?P<digit>[1-9])(?:\.0)?e ) -\ ?(?P<power>\d{1,2})
      | 0\.(?P<zeros>0+)(?P<last>[15]) )\b
    """,
    re.VERBOSE,
)
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_PLACES = re.compile(
    rf"""
    \b(\d\d?|{"|".join(_NUMBERS)})(?:-?th|nd|rd)?[ -](?:correct\ |exact\ )?
    (?: decimals?\b | places\b | d\.?p\b
      | (?:digits?|signs?|characters?)\ (?:after|past|behind|to\ the\ right\ of)\ (?:the\ |a\ )?
        (?:decimal|point|comma|dot|radix)
      | digits\ of\ (?:precision|accuracy) | fractional\ digits )
    """,
    re.VERBOSE,
)
_FRACTIONS = ("tenth", "hundredth", "thousandth", "ten-thousandth")
_PLACES_OTHERWISE = re.compile(
    rf"nearest (?:(?P<word>{'|'.join(_FRACTIONS)})|0\.(?P<zeros>0*)1)\b|[%:]\.(?P<digit>\d)l?f\b"
)
_SIGNS_OF_PLACES = ("decimal", "digit", "places", "point", "dp", "d.p", "nearest", "%.", ":.")
_ON_OUTPUT = re.compile(r"print|output|answer|round|result|return|display|accura|precis|format")
_ON_INPUT = re.compile(r"\b(?:given|specified) (?:with|to)|\binput (?:has|contains|consists)")
_ANY_CASE = re.compile(
    r"""
    case[ -]insensitiv | (?:not|n't)\ case[ -]sensitive
    | (?:(?<!test\ )case|capitali[sz]ation)\ (?:of\ (?:\w+\ ){1,4})?
      (?: (?:does\ not|doesn't)\ matter | (?:is|will\ be)\ (?:ignored|irrelevant|not\ important) )
    | (?:ignores?|ignoring|regardless\ of)\ (?:the\ )?(?:letter\ )?(?:case|capitali[sz]ation)\b
    | (?:print|output|display|answer|letter|writ).*\b(?:any|arbitrary|either)\ (?:letter\ )?
      (?:case|register|capitali[sz]ation)\b(?!\ (?:where|when|in\ which)\b)
    | \b(?:may|can)\b.*(?:print|output|display).*
      \b(?:upper|lower)[ -]?(?:case)?\ or\ (?:in\ )?(?:upper|lower)[ -]?case
    | \b(?:upper|lower)[ -]?(?:case)?\ (?:and|or)\ (?:upper|lower)[ -]?case\b
      .{0,30}\b(?:accepted|fine)
    | choose\ the\ case
    """,
    re.VERBOSE,
)


def stated_tolerance(statement: Statement) -> float | None:
    if not (stated := _TOLERANCE.search(statement.whole)):
        return None
    power = int(stated["power"]) if stated["power"] else len(stated["zeros"]) + 1
    return int(stated["times"] or stated["digit"] or stated["last"] or 1) * 10.0**-power


def rule_for_numbers(
    statement: Statement, cases: Sequence[Case], *, by_value: bool
) -> dict[str, Any]:
    """The task's fields. With `by_value`, 2.0 is taken for 2 even where no error is allowed."""
    found = (_DECIMAL.finditer(case.output) for case in cases if "." in case.output)
    decimals = [decimal for each in found for decimal in islice(each, 20)]
    if (tolerance := stated_tolerance(statement)) is not None:
        largest = max((float(each[1]) for each in decimals), default=0)
        # Below 1 the two kinds are the same, and far above it doubles cannot meet an absolute one.
        is_absolute = tolerance > DEFAULT_TOLERANCE and 1 <= largest < tolerance * 1e13
        may_be_relative = re.search(r"relative|max ?[{(]", statement.whole)
        return {"tolerance": tolerance, "absolute": is_absolute and not may_be_relative}
    if not decimals:
        # No tolerance where all answers are whole, or a large one could be missed by a little.
        return {"absolute": by_value}
    lengths = {len(each[2]) for each in decimals}
    for sentence in statement.sentences_with(*_SIGNS_OF_PLACES):
        places = _places_in(sentence)
        if places is not None and _ON_OUTPUT.search(sentence) and not _ON_INPUT.search(sentence):
            if max(lengths) > places or re.search(r"at least|(?:less|fewer) than", sentence):
                return {"tolerance": 10.0**-places, "absolute": places < 6}
            if "exactly" in sentence or "round" in sentence:
                return {"absolute": by_value or "exactly" not in sentence}
            return {"tolerance": 10.0**-places / 2, "absolute": places < 6}
    # As in sums of money, where a relative error would hide the last places.
    is_fixed = lengths in ({2}, {3}) and any(len(e[1]) + len(e[2]) > 6 for e in decimals)
    return {"tolerance": DEFAULT_TOLERANCE, "absolute": is_fixed}


def _places_in(sentence: str) -> int | None:
    if asked := _PLACES.search(sentence):
        return int(asked[1]) if asked[1].isdigit() else _NUMBERS.index(asked[1])
    if not (asked := _PLACES_OTHERWISE.search(sentence)):
        return None
    if asked["word"]:
        return _FRACTIONS.index(asked["word"]) + 1
    return int(asked["digit"]) if asked["digit"] else len(asked["zeros"]) + 1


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
    on_output = r"print|output|display|answer|\byes\b|choose|judge|check|grad|accepted"
    # A short one, such as "Case does not matter", follows the sentence on the output.
    return [e for e in sentences if re.search(on_output, e) or len(e) < 40]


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
