"""Reads the score in a judge's reply. Where the meaning is in doubt, there is no verdict."""

import re
from dataclasses import dataclass

from envserver.answers.reasoning import final_answer

HIGHEST = 10

_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_ANY_SCORE = re.compile(rf"score\W{{0,12}}({_NUMBER})", re.IGNORECASE)
_JSON_KEY = re.compile(r'[{,]?\s?"score"(?=\s?:)', re.IGNORECASE)
_QUOTATION = re.compile(r'^\s*>.*|"[^"]*"|“[^“”]*”|(?<!\w)\'[^\']*\'|`[^`]*`')
_EMPHASIS = re.compile(r"[*_#\[\]{}]|</?\w+>")
# In small letters the word is a label only at the start of a line, or after "final".
_LABEL = re.compile(
    r"(?:(?i:^(?:[-+] )?score|(?:\bmy )?\b(?:final|overall) score)|\bSCORE)"
    r" ?(?:[:=\uff1a] ?|[-\u2013—] )?(?=[^A-Za-z ])"
)
_VALUE = re.compile(rf"({_NUMBER})(?: ?(%)| ?\(?(?:/|out of|of) ?({_NUMBER})\)?)?(?: points?)?")
_ENDS_A_VALUE = re.compile(r"$|[.,;!]( |$)| [-\u2013—(]|—| (because|since|as|for) ")
_CHANGES_THE_SCALE = re.compile(r"^ ([-\u2013] ?\d|\(out of)|scale", re.IGNORECASE)


@dataclass(frozen=True)
class _Mention:
    number: float | None
    share: float | None
    """From 0 to 1. None if it is out of range or unclear."""
    opens_a_sentence: bool
    is_alone: bool
    is_prose: bool


def verdict_in(reply: str, transcript: str) -> float | None:
    """From 0 to 1. `transcript` is what the judge read, and so may be quoting."""
    said = re.sub(r"(SCORE\W{0,4}?:\**)\s+(?=\S+\s*\Z)", r"\1 ", final_answer(reply))
    lines = [line for line in map(_own_words, _JSON_KEY.sub("\nSCORE", said).splitlines()) if line]
    mentions = [mention for line in lines for mention in _mentions_in(line)]
    closes = bool(lines) and any(mention.is_alone for mention in _mentions_in(lines[-1]))
    if closes:
        mentions = [mention for mention in mentions if not mention.is_prose]
    if len({mention.share for mention in mentions}) != 1:
        return None
    if mentions[-1].number in {float(each) for each in _ANY_SCORE.findall(transcript)}:
        is_introduced = len(lines) > 1 and lines[-2].endswith(":")
        if not closes or is_introduced or said.rstrip().endswith(("```", "}")):
            return None
    return mentions[-1].share if any(mention.opens_a_sentence for mention in mentions) else None


def _own_words(line: str) -> str:
    # The instructions show the verdict in backticks, and judges copy them.
    if re.fullmatch(r"[\s*]*(SCORE:[\s*]*)?`[^`]*`[\s*.]*", line):
        line = line.replace("`", "")
    return " ".join(_EMPHASIS.sub(" ", _QUOTATION.sub("", line)).split())


def _mentions_in(line: str) -> list[_Mention]:
    mentions = []
    for label in _LABEL.finditer(line):
        value = _VALUE.match(line, label.end())
        if value is None and not label[0].rstrip().endswith((":", "=")):
            continue
        before = line[max(0, label.start() - 3) : label.start()].rstrip()
        after = line[value.end() : value.end() + 80] if value else "?"
        is_clear = bool(_ENDS_A_VALUE.match(after)) and not _CHANGES_THE_SCALE.search(after)
        mentions.append(
            _Mention(
                number=float(value[1]) if value else None,
                share=_share_of(value) if value and is_clear else None,
                opens_a_sentence=before[-1:] in ("", ".", "!", "-", "—"),
                is_alone=not before and not after.strip(" ."),
                is_prose=not is_clear and bool(re.match(r" [a-z]{3}", after)),
            )
        )
    return mentions


def _share_of(value: re.Match[str]) -> float | None:
    number, highest = float(value[1]), 100 if value[2] else float(value[3] or HIGHEST)
    return number / highest if 0 < highest >= number else None
