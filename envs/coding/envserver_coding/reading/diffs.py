"""Finds the unified diff in an answer."""

import re
import textwrap

from envserver.toolkit import blocks_in

_FILE = re.compile(
    r"^(?:diff --git .*+\n(?:(?!diff )[a-z].*+\n)*(?:--- .*+\n\+\+\+ .*+\n)?"
    r"|--- \S.*+\n\+\+\+ \S.*+\n)",
    re.MULTILINE,
)
_CHANGE = re.compile(r"^-(?=.*\w).*|^@@ -\d+", re.MULTILINE)


def diff_in(answer: str) -> str:
    """Its parts, in whichever blocks. One that changes the same lines again replaces a draft."""
    parts = []
    for number, block in enumerate(blocks_in(answer)):
        text = textwrap.dedent(block.text) if not _FILE.search(block.text) else block.text
        text = text if text.endswith("\n") else text + "\n"
        headers = list(_FILE.finditer(text))
        for header, end in zip(headers, [*(h.start() for h in headers[1:]), None], strict=False):
            path = header[0].rstrip().rpartition("\n")[2].partition("\t")[0].split()[-1]
            body = text[header.end() : end]
            changes = {(path, change) for change in _CHANGE.findall(body)}
            parts.append((number, changes, header[0] + body))
    last_block = {change: number for number, changes, _ in parts for change in changes}
    return "".join(
        text for number, changes, text in parts if all(last_block[c] == number for c in changes)
    )
