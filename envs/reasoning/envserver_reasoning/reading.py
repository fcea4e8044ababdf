"""Finds a reply's answers, and compares one with the only right answer."""

import re
from decimal import Decimal

_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_MARK = re.compile(r"\banswer\**(?: is\b:?|:)\**", re.IGNORECASE)
_WRAPPED = re.compile(
    r"```(?:\w*\n)?(.*)```|(?:\*\*)?+(.*?)\.?\*\*\.?|`(.*)`|\\text\{(.*)\}"
    r"|\$([^$\\]*)\$\.?|\\\((.*)\\\)\.?",
    re.DOTALL,
)
# What is between the tags when a reply only repeats the instruction.
_NO_ANSWER = re.compile(r"""[`'"]? and [`'"]?|\s*+(?:\.\.\.)?\s*""")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_WITH_COMMAS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", re.ASCII)
_TOKEN = re.compile(r"""[^\s,\[\]'"]+""")


def answers_in(reply: str) -> list[str]:
    """Those in tags, or else in boxes, or else what follows "Answer:", or else the whole reply."""
    tagged = [each for each in _TAGGED.findall(reply) if not _NO_ANSWER.fullmatch(each)]
    marked = [each.strip().split("\n\n")[0] for each in _MARK.split(reply)[1:]]
    answers = tagged or _BOXED.findall(reply) or marked or [reply]
    return list(dict.fromkeys(map(_unwrapped, answers)))


def _unwrapped(answer: str) -> str:
    answer = answer.replace("\r\n", "\n").strip()
    if wrapped := _BOXED.fullmatch(answer) or _WRAPPED.fullmatch(answer):
        answer = wrapped[wrapped.lastindex or 0].strip()
    return "\n".join(line.strip() for line in answer.removesuffix(".").splitlines())


def is_same(answer: str, reference: str) -> bool:
    """Apart from case, spacing, a list's punctuation and the spelling of numbers."""
    reference = _unwrapped(reference)
    if _NUMBER.fullmatch(reference) and _WITH_COMMAS.fullmatch(answer):
        answer = answer.replace(",", "")
    if "\n" not in reference:
        answer = answer.replace("\n", " ")
    return bool(answer) and _rows(answer) == _rows(reference)


def _rows(text: str) -> list[list[object]]:
    rows = (_TOKEN.findall(line) for line in text.casefold().splitlines())
    return [
        [Decimal(each) if _NUMBER.fullmatch(each) else each for each in row] for row in rows if row
    ]
