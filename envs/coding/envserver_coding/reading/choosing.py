"""Tells the final version of some code from drafts, quotations and outlines, in any language."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from envserver.toolkit import Block, blocks_in

# Each is compared with the others, so this keeps the work linear.
MOST_PASSAGES = 200
_DOCSTRING = re.compile(r"(?s:\"{3}.*?\"{3}|'{3}.*?'{3})")
_NOISE = re.compile(rf"{_DOCSTRING.pattern}|(?<!\S)(?:#(?!include|define)|//(?= \w+ \w)).*")
_ELISION = re.compile(
    r"^[ \t]*+(?:\.\.\.|…)[ \t]*+(?:$|#|//)|\{ ?\.\.\. ?\}|^[ \t]*+(?:#|//|/\*) ?(?:\.\.\.|…)"
    r"|(?:#|//|/\*) ?\(?(?:rest of (?:the )?(?:code|function|program)|same as before|unchanged)",
    re.MULTILINE | re.IGNORECASE,
)
_ASIDE = re.compile(
    r"\b(?:original|buggy|old|broken|naive|incorrect|wrong|starter) (?:code|version|function"
    r"|program|kernel|implementation|approach|solution|attempt|way|one|was)(?! was wrong)"
    r"|\bfor (?:comparison|contrast)\b|\bcommon mistake|\b(?:do not|don't) (?:do|write)\b"
    r"|\bavoid (?:writing|doing|this)\b|\btempting\b|\bstress[- ]test"
    r"|\bagainst (?:this|a|the) brute"
    r"|\b(?:to|can) (?:test|try|verify|check) (?:it|this|the)\b"
    r"|^\W*(?:before|original|old|buggy|try|test(?:s|ing)?|(?:example )?usage)\W*$",
    re.IGNORECASE,
)
_NEW = re.compile(
    r"\b(?:fix(?:ed)?|correct(?:ed)?|final|updated|revised|new|should be|replace|remov\w+"
    r"|without|again|oops)\b",
    re.IGNORECASE,
)
# These name a draft or a test only in passing: "Unlike the naive solution, this is linear:".
_MENDS = re.compile(
    r"\b(?:instead(?! of)|better|improve[sd]|avoids|unlike|since|along with"
    r"|(?:complete|full) (?:solution|code|function|program))\b",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"\b(?:here(?:'s|\u2019s| is| it is| you go)?|answer|solution|implementation|submit\w*"
    r"|use this|changed it|complete|full|following|below)\b"
    r"|(?<!like )\bthis\W*$|^\W*(?:so|now|I wrote|python|code|program|function|kernel)\W*$",
    re.IGNORECASE,
)
# The last words of an introduction, which outweigh the others: "Before the fix:".
_PAST = re.compile(
    r"(?:\b(?:first|initial|earlier|previous) (?:attempt|try|draft|version)(?: was| failed)?"
    r"|\b(?:initially|at first|originally|previously),? (?:I wrote|I had|[\w ]{1,20} was)"
    r"|\bbefore (?:the|my) (?:fix|change)|\bwould be wrong|\bused to be"
    r"|\bchanged (?:it )?from|\bbug was(?: here)?"
    r"|^\W*(?:wrong|incorrect|before \(\w+\)))\W*$",
    re.IGNORECASE,
)
_GLUED = re.compile(
    r"^([A-Z][\w',!. ]{1,200}?[:.]) ?(?=def \w+\(|import \w+$|from \S+ import |print\(|#include"
    r"|\w+(?:, \w+)* = .{0,80}input\()",
    re.MULTILINE,
)
_INLINE = re.compile(r"(?<!`)`([^`\n]{10,}+)`(?!`)")


@dataclass(frozen=True, eq=False)
class Passage:
    """Code with no prose in it."""

    code: str
    lead: str = ""
    """The prose before it."""
    label: str = ""
    is_whole: bool = False
    """If so, it corrects an earlier version that goes on for longer, and does not quote it."""

    @property
    def is_outline(self) -> bool:
        return _ELISION.search(_DOCSTRING.sub("", self.code)) is not None

    @property
    def is_called_new(self) -> bool:
        return _NEW.search(self._introduction) is not None

    @property
    def is_called_aside(self) -> bool:
        """Its introduction shows it as a fault, or as a test."""
        words = self._introduction
        is_offered = self.is_called_new or _MENDS.search(words)
        return bool(_PAST.search(words) or (_ASIDE.search(words) and not is_offered))

    @property
    def may_replace_file(self) -> bool:
        """Words that introduce it must offer it. No list could hold all the ways to quote."""
        words = self._introduction
        is_introduced = words.rstrip("*_ ").endswith(":")
        is_offered = self.is_called_new or _MENDS.search(words) or _OFFER.search(words)
        return not self.is_called_aside and (bool(is_offered) or not is_introduced)

    @property
    def _introduction(self) -> str:
        return re.split(r"\n|[.!?] ", self.lead.strip()[-300:])[-1]


P = TypeVar("P", bound=Passage)


def code_blocks(answer: str) -> list[Block]:
    """Code that is glued to the words before it gets a line of its own."""
    return [
        block if block.label else Block(_GLUED.sub(r"\1\n", block.text))
        for block in blocks_in(answer)
    ]


def with_inline_code_set_apart(answer: str) -> str:
    """For when there is no other code, since it is mostly a quotation."""
    return _INLINE.sub(r"\n```\n\1\n```\n", re.sub(r"(?m)^> ?", "", answer))


def essence(code: str) -> str:
    """Without what a quotation may change: spaces, its margin, comments and docstrings."""
    lines = list(filter(str.strip, _NOISE.sub("", code).expandtabs(4).split("\n")))
    indents = [len(line) - len(line.lstrip()) for line in lines]
    steps = ["", *(after - before for before, after in pairwise(indents))]
    return "".join(
        f"{by}\n{''.join(line.split())} " for by, line in zip(steps, lines, strict=False)
    )


def is_quoted(code: str, source: str) -> bool:
    return essence(code) in essence(source)


def without_cut_quotation(answer: str, written: str) -> str:
    """A summary may be cut off at its length limit while it quotes the file."""
    before, fence, last_block = answer.rpartition("```")
    quoted = essence(last_block.partition("\n")[2]).rstrip()
    return before if fence and quoted and quoted in essence(written) else answer


def corrections(later: Iterable[P], known: Iterable[str]) -> list[P]:
    """Those of the passages after the final version that may correct a part of it."""
    seen = "".join(map(essence, known))
    return [e for e in later if not (e.is_outline or e.is_called_aside or essence(e.code) in seen)]


def final_version(versions: Sequence[P], given: Iterable[str] = ()) -> P | None:
    """The last that is no outline, no part of an earlier one, and no quotation of the task."""
    known = "".join(map(essence, given))
    earlier: list[str] = []
    ranked: list[tuple[bool, int, P]] = []
    for version in versions[-MOST_PASSAGES:]:
        code = essence(version.code)
        may_be_part = not (version.is_whole or version.is_called_new)
        is_part = may_be_part and any(code in each != code for each in earlier)
        is_aside = version.is_outline or version.is_called_aside or is_part or code in known
        ranked.append((not is_aside, len(ranked), version))
        earlier.append(code)
    return max(ranked)[-1] if ranked else None
