"""Edits a file as a model sees it, and leaves alone the bytes that a model cannot see or type.

Those are the kind of each line ending, a byte-order mark, and bytes that are not UTF-8.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from envserver import ToolError

MAX_FILE_BYTES = 16 * 1024 * 1024
BYTE_ORDER_MARK = "\ufeff"
_REPLACEMENT = "\ufffd"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_SHOWN_AS_REPLACEMENT = re.compile("[\udc80-\udcff\ufffd]")
_LINE_END = re.compile(r"\r\n?|\n")
_NEWLINE, _LONE_CR = re.compile(r"\r?\n"), re.compile(r"\r(?!\n)")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Edit(NamedTuple):
    start: int
    end: int
    """Places in `TextFile.plain`."""
    new: str


class TextFile:
    def __init__(self, content: bytes) -> None:
        text = content.decode(errors="surrogateescape")
        self._mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
        self._text = text.removeprefix(self._mark)
        self.plain = plain(self._text)

    def readable(self) -> str:
        return self._mark + _NOT_UTF8.sub(_REPLACEMENT, self._text)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The edits are in order, and do not overlap."""
        pieces = [self._mark]
        place = offset = 0
        for edit in edits:
            start = self._advance(offset, edit.start - place)
            end = self._advance(start, edit.end - edit.start)
            usual = self._ending_near(start)
            pieces += self._text[offset:start], _rewritten(self._text[start:end], edit.new, usual)
            place, offset = edit.end, end
        return "".join([*pieces, self._text[offset:]]).encode(errors="surrogateescape")

    def replace_once(self, old: str, new: str, path: str) -> tuple[bytes, int]:
        """The new content, and the line of the edit."""
        if self._mark and old != self._mark:
            old, new = old.removeprefix(self._mark), new.removeprefix(self._mark)
        if old.endswith("\r") and (old + "\n" in self._text or not _LONE_CR.search(self._text)):
            old, new = old + "\n", new + "\n"  # it stops in the middle of a CRLF
        if old != new and plain(old) == plain(new):  # the edit is to the endings themselves
            line = plain(self._text[: _only_place(self._text, old, path)]).count("\n") + 1
            text = self._mark + self._text.replace(old, new)
            return text.encode(errors="surrogateescape"), line
        start = self._text.find(old)
        if start >= 0 and "\r" in old and self._text.find(old, start + 1) < 0:  # they tell which
            start -= self._text.count("\r\n", 0, start + 1)
        else:
            start = _only_place(self.plain, plain(old), path)
        # A lone carriage return is text, unless the file ends lines with it.
        new = plain(new) if _LONE_CR.search(self._text) else new.replace("\r\n", "\n")
        edit = Edit(start, start + len(plain(old)), new)
        return self.edited([edit]), self.plain.count("\n", 0, start) + 1

    def _advance(self, offset: int, characters: int) -> int:
        """The offset so many characters later, where a CRLF counts as one."""
        while characters:  # each round at least halves it
            end = offset + characters
            end += self._text[end - 1 : end + 1] == "\r\n"
            characters -= end - offset - self._text.count("\r\n", offset, end)
            offset = end
        return offset

    def _ending_near(self, offset: int) -> str:
        text = self._text
        found = _NEWLINE.search(text, offset) or _NEWLINE.search(text) or _LONE_CR.search(text)
        return found[0] if found else "\n"


def plain(text: str) -> str:
    """With LF for each line ending, and U+FFFD for each byte that is not UTF-8."""
    return _NOT_UTF8.sub(_REPLACEMENT, text).replace("\r\n", "\n").replace("\r", "\n")


def _only_place(text: str, old: str, path: str) -> int:
    start = text.find(old)
    if start < 0:
        raise ToolError(f"`old` does not occur in {path}. White space must match too.")
    if text.find(old, start + 1) >= 0:
        raise ToolError(f"`old` occurs more than once in {path}. Add the text around it.")
    return start


def _rewritten(found: str, new: str, usual_ending: str) -> str:
    """A line that stays keeps its bytes. The others take theirs from the lines that go."""
    before, after = _LINE.findall(found), re.findall(r".*\n|.+", new)
    places = defaultdict[str, deque[int]](deque)
    for place, line in enumerate(before):
        places[plain(line)].append(place)
    sources = [places[line].popleft() if places.get(line) else None for line in after]
    gone = "".join(before[place] for place in sorted(set(range(len(before))) - set(sources)))
    endings = iter(_LINE_END.findall(gone))
    unreadable = deque(_SHOWN_AS_REPLACEMENT.findall(gone))
    changed = (line for line, source in zip(after, sources, strict=True) if source is None)
    wanted = sum(line.count(_REPLACEMENT) for line in changed)
    if _NOT_UTF8.search(gone) and wanted not in (0, len(unreadable)):
        raise ToolError(
            f"Each {_REPLACEMENT} stands for a byte that is not UTF-8. Keep all of them in the "
            "lines that you change, or none, or edit a shorter piece."
        )

    def restored(line: str) -> str:
        line = re.sub(_REPLACEMENT, lambda m: unreadable.popleft() if unreadable else m[0], line)
        return line[:-1] + next(endings, usual_ending) if line.endswith("\n") else line

    return "".join(
        restored(line) if source is None else before[source]
        for line, source in zip(after, sources, strict=True)
    )
