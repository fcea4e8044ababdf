"""Applies a unified diff.

A change to a file's text is made in place, as `edit_file` makes it: git would refuse other line
endings, and replace a link. The rest, such as new files and renames, is left to the image's tools.
"""

import asyncio
import contextlib
import itertools
import re

from envserver import Sandbox, ToolError
from envserver.toolkit.editing import BYTE_ORDER_MARK, MAX_FILE_BYTES, Edit, TextFile, plain

# Models miscount a hunk's lines, which git forgives. It must not look for a repository above.
_APPLY = """
    if command -v git >/dev/null; then
        GIT_CEILING_DIRECTORIES="$(dirname "$PWD")" git apply --recount --verbose -
    else
        patch -p1 --batch --forward --no-backup-if-mismatch --reject-file=-
    fi
"""
_GIT_HEADER = re.compile(r"^(?=diff --git )", re.MULTILINE)
_PLAIN_HEADER = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@)", re.MULTILINE)
_TEXT_CHANGE = re.compile(
    r'(?:diff --git .*\n(?:index .*\n)?)?--- (?:a/)?(?P<path>[^\0\t\n"/][^\0\t\n]*+)(?:\t.*)?\n'
    r"\+\+\+ (?:b/)?(?P=path)(?:\t.*)?\n(?P<hunks>@@ -\d{1,9}\b.*\n(?:(?:[-+ \\].*|@@ -\d.*)?\n)*+)"
)
_HUNK_HEADER = re.compile(r"^@@ -(\d{1,9}).*\n", re.MULTILINE)
# Each may take a search through its file, and each file is held in memory.
_MAX_HUNKS = 500
_MAX_HELD_BYTES = 4 * MAX_FILE_BYTES


async def apply_diff(sandbox: Sandbox, diff: str) -> str:
    diff = diff.removesuffix("\n") + "\n"
    sections = (_GIT_HEADER if _GIT_HEADER.search(diff) else _PLAIN_HEADER).split(diff)
    edited: dict[str, bytes] = {}
    rest = ""
    is_small = diff.count("\n@@ ") <= _MAX_HUNKS
    for section in sections if is_small else [diff]:
        if not (is_small and await _edit(sandbox, section, edited)):
            rest += section

    report = ""
    if not edited or _GIT_HEADER.search(rest) or _PLAIN_HEADER.search(rest):
        ended = await sandbox.run(_APPLY, stdin=rest)
        if ended.exit_code:
            raise ToolError(f"The patch does not apply.\n{ended.text}")
        report = ended.text
    for path, content in edited.items():
        await sandbox.write_file(path, content)
    return report + "".join(f"Applied patch {path} cleanly.\n" for path in edited)


async def _edit(sandbox: Sandbox, section: str, edited: dict[str, bytes]) -> bool:
    """Whether the section is a change of text that fits its file, and is now in `edited`."""
    change = _TEXT_CHANGE.fullmatch(plain(section).rstrip("\n") + "\n")
    if change is None or ".." in (path := change["path"]).split("/"):
        return False
    room = min(_MAX_HELD_BYTES - sum(map(len, edited.values())), MAX_FILE_BYTES)
    with contextlib.suppress(OSError):  # git says what is wrong
        content = edited.get(path) or await sandbox.read_file(path, max_bytes=max(room, 0))
        patched = await asyncio.to_thread(_patched, content, change["hunks"])
        if patched not in (None, content):  # or it may be meant to change only line endings
            edited[path] = patched or b""
            return True
    return False


def _patched(content: bytes, hunks: str) -> bytes | None:
    file = TextFile(content)
    is_open = bool(file.plain) and not file.plain.endswith("\n")
    text = "\n" + file.plain + "\n" * is_open  # so that a line is found only whole
    starts = [0, *itertools.accumulate(len(line) + 1 for line in file.plain.split("\n"))]
    edits: list[Edit] = []
    parts = _HUNK_HEADER.split(hunks)
    for number, body in zip(parts[1::2], parts[2::2], strict=True):
        lines = [line or " " for line in body.split("\n")[:-1]]
        old, new = _side(lines, "-"), _side(lines, "+")
        expected = starts[min(max(int(number) - 1, 0), len(starts) - 1)]
        sought = "\n" + old + "\n" * (old[-1:] not in ("", "\n"))
        after = edits[-1].end if edits else 0
        if not lines or lines[-1][0] != " ":  # as in git, no context below means the file's end
            after = max(after, len(text) - len(sought))
        start = _nearest(text, sought, expected, after)
        if start is None or (not old and file.plain):
            return None
        end = start + len(sought) - 1
        if end > len(file.plain):  # a file with no final newline gets one only on request
            end, new = end - 1, new.removesuffix("\n") if old.endswith("\n") else new
        edits.append(Edit(start, end, new))
    return file.edited(edits)


def _side(lines: list[str], sign: str) -> str:
    """The text before a hunk for `-`, or after it for `+`."""
    pairs = itertools.pairwise([*lines, " "])
    return "".join(
        line[1:] + ("" if following[0] == "\\" else "\n")
        for line, following in pairs
        if line[0] in (" ", sign)
    ).removeprefix(BYTE_ORDER_MARK)


def _nearest(text: str, sought: str, expected: int, after: int) -> int | None:
    below = text.find(sought, max(expected, after))
    above = text.rfind(sought, after, expected + len(sought))
    found = (place for place in (below, above) if place >= 0)
    return min(found, key=lambda place: abs(place - expected), default=None)
