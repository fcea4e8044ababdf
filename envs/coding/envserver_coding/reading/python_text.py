"""Tells Python from prose, and the names that it binds and uses.

It goes by tokens, since Python's parser can be made to crash or to take exponential time.
"""

import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

_STRING = (
    r"(?s:\"{3}(?:[^\\]|\\.)*?(?:\"{3}|\\?\Z)|'{3}(?:[^\\]|\\.)*?(?:'{3}|\\?\Z))"
    r"""|"(?:[^"\\\n]|\\[\s\S])*"?|'(?:[^'\\\n]|\\[\s\S])*'?"""
)
_TOKEN = re.compile(rf"(?P<string>(?:\b[rbfuRBFU]{{1,2}})?(?:{_STRING}))|#.*|\\\n|[][(){{}}\n]")
_KEYWORD = "|".join([*keyword.kwlist, "match", "case", "type"])
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*+")
_OTHER_WORD = rf"\b(?![0-9]*+(?:{_KEYWORD})\b)\w++"
_PROSE = re.compile(
    rf"{_OTHER_WORD}(?: ++{_OTHER_WORD}|\"\")"  # two words in a row
    r"|[`$?]|[^\w\x00-\x7f]|[^\d.]\.$"
    r"|^(?:\* |\*\*|[-+>|<=:!/%]|\d++(?:$|[.)] )|\{\"\"|\.\.\. |[-*_]{3})"  # Markdown, or output
    rf"|^(?={_OTHER_WORD})(?:[^=(\[]*+$|\w++:[^=]*+$|[\w.]++\([^()]*+\) ?(?:=|->))"
    r"|^(?:if|for|while|with|class|try)\b[^:(\[{\\]*+$|^for \w++:|^from (?!.*\bimport\b)"
)
_DEFINITION = re.compile(r"(?:async +)?(?:def|class) +(\w+)")
_ALWAYS_CODE = re.compile(r"(?:async +)?def +\w+ *\(")
_BINDER = re.compile(
    r"\bfor\b([\w\s,()*]{1,200}?)\bin\b|\bas +(\w+)|\blambda\b([^:]{0,200}):|\b(\w++) *+:="
    r"|(?:^|[;:])((?:[\w ,()*]{1,200}+(?::[^=\n]{1,200}+)?=(?!=))+)"
)
_PARAMETER = re.compile(r"[(,]\s*+\**+(\w++)(?=\s*+[,:=)])")
PLACEHOLDER = re.compile(r'pass|\.\.\.|""|raise NotImplementedError(?:\(.*\))?')
_CONTINUATION = re.compile(r"(?:else|elif|except|finally)\b")


@dataclass(frozen=True)
class Line:
    """A logical line."""

    indent: int
    text: str
    bare: str
    """Without comments and the contents of strings."""

    def moved(self, by: int) -> "Line":
        return replace(self, indent=max(self.indent + by, 0))

    @property
    def defines(self) -> str | None:
        return found[1] if (found := _DEFINITION.match(self.bare)) else None

    @property
    def is_import(self) -> bool:
        return self.bare.startswith(("import ", "from "))

    @property
    def binds(self) -> set[str]:
        if self.defines:
            return {self.defines}
        if self.is_import:
            return set(_NAME.findall(self.bare.partition("import ")[2]))
        targets = " ".join(map(" ".join, _BINDER.findall(self.bare)))
        return set(_NAME.findall(re.sub(r":[^=]*=|\w\([^=]*=", " ", targets)))


@dataclass(frozen=True, eq=False)
class Statement:
    """One at the top level, with its decorators and its body."""

    lines: Sequence[Line]

    @cached_property
    def head(self) -> Line:
        return next((line for line in self.lines if line.bare[:1] != "@"), self.lines[0])

    @cached_property
    def bare(self) -> str:
        return "\n".join(line.bare for line in self.lines)

    @cached_property
    def binds(self) -> set[str]:
        return self.head.binds if self.head.defines else self._bound_anywhere

    @cached_property
    def uses(self) -> set[str]:
        """The names that it takes from the module."""
        names = set(_NAME.findall(self.bare)).difference(keyword.kwlist)
        shared = " ".join(line.bare for line in self.lines if line.bare.startswith("global "))
        return names - (self._bound_anywhere - set(_NAME.findall(shared)))

    @property
    def is_class(self) -> bool:
        return self.head.bare.startswith("class ")

    @property
    def is_stub(self) -> bool:
        """A definition with no body, or only a placeholder. So is a class of such methods."""
        if self.is_class and (methods := [e for e in self._members if e.head.defines]):
            return all(each.is_stub for each in methods)
        after = self.head.bare[_end_of_parameters(self.head.bare) :].partition(":")[2].strip()
        body = [after, *(line.bare for line in self.lines if line.indent)]
        return bool(self.head.defines) and all(map(PLACEHOLDER.fullmatch, filter(None, body)))

    @property
    def _members(self) -> "list[Statement]":
        inside = [line for line in self.lines if line.indent]
        members = statements_in([line.moved(-inside[0].indent) for line in inside])
        return [each for each in members if not each.is_class]

    @cached_property
    def _bound_anywhere(self) -> set[str]:
        headers = " ".join(line.bare for line in self.lines if _ALWAYS_CODE.match(line.bare))
        # What stands in brackets is an annotation.
        parameters = _PARAMETER.findall(re.sub(r"\[[^][]*+\]", "", headers))
        return set(parameters).union(*(line.binds for line in self.lines))


def runs_in(text: str) -> Iterator[tuple[str, list[Line]]]:
    """Each run of code, after the prose that leads up to it. The last run may be empty."""
    text = text.replace("\r\n", "\n") + "\n"
    prose: list[str] = []
    run: list[Line] = []
    position = 0
    while position < len(text):
        end = text.index("\n", position) + 1
        written = text[position:end].lstrip(" \t")
        indent = len(text[position : end - len(written)].expandtabs(4))
        if not written.strip() or written.startswith("#"):
            if not run:
                prose.append(written)
        elif (not run or indent <= run[0].indent) and _is_prose(written):
            if run:
                yield "".join(prose), run
                prose, run = [], []
            prose.append(written)
        else:
            start = end - len(written)
            bare, end = _logical_line(text, start)
            run.append(Line(indent, text[start:end], bare))
        position = end
    yield "".join(prose), run


def statements_in(lines: Sequence[Line]) -> list[Statement]:
    groups: list[list[Line]] = []
    for line in lines:
        if groups and (
            line.indent or _CONTINUATION.match(line.bare) or groups[-1][-1].bare.startswith("@")
        ):
            groups[-1].append(line)
        else:
            groups.append([line])
    return list(map(Statement, groups))


def source_of(lines: Sequence[Line]) -> str:
    return "".join(" " * line.indent + line.text for line in lines)


def _end_of_parameters(header: str) -> int:
    depth = 0
    for bracket in re.finditer(r"[()]", header):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            return bracket.end()
    return len(header) if depth else 0


def _is_prose(written: str) -> bool:
    if _ALWAYS_CODE.match(written):
        return False
    bare, _ = _logical_line(written[:1000], 0, with_fields=False)
    return _PROSE.search(bare) is not None


def _logical_line(text: str, start: int, with_fields: bool = True) -> tuple[str, int]:
    """It without strings and comments, and its end. The fields of f-strings use names."""
    parts, depth, position = [], 0, start
    for token in _TOKEN.finditer(text, start):
        parts.append(text[position : token.start()])
        position, found = token.end(), token[0]
        if found == "\n" and depth <= 0:
            break
        if token["string"]:
            has_fields = with_fields and "f" in found[:2].lower().partition(found[-1])[0]
            parts.append('""' + " ".join(re.findall(r"\{([^{}=:]*)", found) if has_fields else ()))
        elif found[0] != "#":
            depth += (found in "([{") - (found in ")]}")
            parts.append(found.replace("\n", " "))
    else:
        parts.append(text[position:])
        position = len(text)
    return "".join(parts).strip(), position
