"""Tells the final version of some code from drafts, quotations and outlines, in any language."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Each is compared with the others, so this keeps the work linear.
MOST_PASSAGES = 200
_DOCSTRING = re.compile(r"(?s:\"{3}.*?\"{3}|'{3}.*?'{3})")
_NOISE = re.compile(rf"{_DOCSTRING.pattern}|(?<!\S)(?:#(?!include|define)|//(?= [A-Za-z]+ )).*")
_ELISION = re.compile(
    r"^[ \t]*+(?:\.\.\.|…)[ \t]*+(?:$|#|//)|\{ ?\.\.\. ?\}|^[ \t]*+(?:#|//|/\*) ?(?:\.\.\.|…)"
    r"|(?:#|//|/\*) ?\(?(?:rest of (?:the )?(?:code|function|program)|same as before|unchanged)",
    re.MULTILINE | re.IGNORECASE,
)
_OLD = re.compile(
    r"\b(?:original|buggy|old|broken|naive|incorrect|wrong|starter) "
    r"(?:code|version|function|program|kernel|implementation|approach|solution|attempt|one|was)"
    r"|\bfor (?:comparison|contrast)\b|^\W*(?:before|original|old|buggy)\W*$|\b(?:do not|don't) ",
    re.IGNORECASE,
)
_NEW = re.compile(
    r"\b(?:fix(?:ed)?|correct(?:ed)?|final|updated|revised|new|should be|replace)\b", re.IGNORECASE
)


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
    def is_called_old(self) -> bool:
        return _OLD.search(self._introduction) is not None and not self.is_called_new

    @property
    def _introduction(self) -> str:
        return re.split(r"\n|[.!?] ", self.lead.strip()[-300:])[-1]


def essence(code: str) -> str:
    """Its lines without spaces, comments and docstrings, which a quotation may change."""
    lines = ("".join(line.split()) for line in _NOISE.sub("", code).split("\n"))
    return "\n" + "".join(f"{line}\n" for line in lines if line)


def is_quoted(code: str, source: str) -> bool:
    return essence(code) in essence(source)


def without_cut_quotation(answer: str, written: str) -> str:
    """A summary may be cut off at its length limit while it quotes the file."""
    before, fence, last_block = answer.rpartition("```")
    quoted = essence(last_block.partition("\n")[2]).rstrip("\n")
    return before if fence and quoted and quoted in essence(written) else answer


def final_version(versions: Sequence[Passage], given: Iterable[str] = ()) -> Passage | None:
    """The last that is no outline, no part of an earlier one, and no quotation of the task."""
    known = "".join(map(essence, given))
    earlier: list[str] = []
    ranked = []
    for version in versions[-MOST_PASSAGES:]:
        code = essence(version.code)
        may_be_part = not (version.is_whole or version.is_called_new)
        is_part = may_be_part and any(code in each != code for each in earlier)
        is_aside = version.is_outline or version.is_called_old or is_part or code in known
        ranked.append((not is_aside, len(ranked), version))
        earlier.append(code)
    return max(ranked)[-1] if ranked else None
