"""Finds code in languages other than Python, and joins what is spread over several blocks."""

import re
import textwrap
from collections.abc import Collection, Sequence

from envserver_coding.reading.choosing import MOST_PASSAGES, Passage, code_blocks, corrections

_PROSE_OR_COMMENT = re.compile(
    r"(?s:(?<!\S)/\*.*?(?:\*/|\Z))"
    r"|^(?P<prose>(?:[A-Z][a-z'\u2019]*+(?:[,.:!]|$| ++[^ =(])"
    r"|[-*>|] |\*\*|\d++\. |##++ |\A# [A-Z]|`|[^\0-~])"
    r".*+(?<![;{}])\n)",
    re.MULTILINE,
)
_DEFINED = re.compile(
    r"\b(?:fn|func|function|sub|class|struct|enum|define|const|type) ++(\w++)(?! \w++ ?[=,)])"
    r"|^(?:[\w:<>,]++[ *&]++){0,6}(\w++) ?(?:\([^()]{0,500}+\)\s{0,9}\{|=(?!=)|\[\w{0,40}\])",
    re.MULTILINE,
)
_PREAMBLE = re.compile(
    r"^(?:#!|# ?include|#pragma GCC|using namespace|package |import (?:\([^()]*+\))?"
    r"|use (?=.*;)).*+\n",
    re.MULTILINE,
)
_FUNCTION = re.compile(
    r"^(?:[\w:<>,]++[ *&]++){1,6}(\w++) ?(?:\([^()]{0,500}+\)[^{};]{0,80}+)?\{"
    r"(?:.*\};?$|(?s:.*?)(?:^\};?|\Z))",
    re.MULTILINE,
)
_EMPTY_BODY = re.compile(r"[^{]*+\{\s*+\};?")
_USED = re.compile(r"\b(?:\w{2,}+|[A-Z]|\w(?=\())")


def passages_in(answer: str) -> list[Passage]:
    found = []
    lead = ""
    for block in code_blocks(answer):
        text = block.text.replace("\r\n", "\n") + "\n"
        start = 0
        # What a fence names as a language has no prose before its end.
        is_code = block.label and not _PROSE_OR_COMMENT.match(
            text.rstrip().rpartition("\n")[2] + "\n"
        )
        for line in () if is_code else _PROSE_OR_COMMENT.finditer(text):
            if line["prose"]:
                found.append((text[start : line.start()], lead, block.label))
                start, lead = line.end(), line[0]
        found.append((text[start:], lead, block.label))
        lead = "" if text[start:].strip() else lead
    passages = [each for each in found if each[0].strip()][-MOST_PASSAGES:]
    return [
        Passage(textwrap.dedent(code).lstrip("\n"), lead, label) for code, lead, label in passages
    ]


def lacks_from(code: str, source: str) -> bool:
    """Whether it uses something that only `source` defines."""
    return bool((_defined(source) - _defined(code)) & _called(code))


def joined(final: Passage, passages: Sequence[Passage], versions: Collection[Passage]) -> str:
    """With the imports, helpers and corrections that other blocks hold."""
    place = passages.index(final)
    fragments = [each for each in passages if each not in versions and not each.is_outline]
    later = [each for each in passages[place + 1 :] if each in fragments]
    fixes = corrections(later, [each.code for each in passages[: place + 1]])
    rewritten = (each for fix in fixes for each in _FUNCTION.finditer(fix.code))
    latest = {each[1]: each[0] for each in rewritten if not _EMPTY_BODY.fullmatch(each[0])}
    final = Passage(_FUNCTION.sub(lambda each: latest.get(each[1], each[0]), final.code))
    defined, used = _defined(final.code), _called(final.code)

    drafts = [each for each in passages[:place] if each in versions]
    if drafts and not _PREAMBLE.search(final.code):
        # It is a correction itself, and takes the rest of the draft for granted.
        rest = _FUNCTION.sub(lambda each: "" if each[1] in defined else each[0], drafts[-1].code)
        fragments = [Passage("".join(_PREAMBLE.findall(rest))), Passage(rest), *fragments]

    taken = {each for each in fragments if each.code and not _PREAMBLE.sub("", each.code).strip()}
    spare = {each: _defined(each.code) for each in reversed(fragments)}
    while helper := next((e for e in spare if spare[e] & used and not spare[e] & defined), None):
        taken.add(helper)
        defined |= spare.pop(helper)
        used |= _called(helper.code)
    if not taken:
        return final.code
    whole = "".join(each.code for each in [*filter(taken.__contains__, fragments), final])
    preamble = dict.fromkeys(_PREAMBLE.findall(whole))
    ordered = sorted(preamble, key=lambda line: not line.startswith(("#!", "package ")))
    return "".join(ordered) + _PREAMBLE.sub("", whole)


def _defined(code: str) -> set[str]:
    return {keyworded or typed for keyworded, typed in _DEFINED.findall(code)}


def _called(code: str) -> set[str]:
    """Without the shortest names, which are likely to be its own variables."""
    return set(_USED.findall(code))
