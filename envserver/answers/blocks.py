"""Cuts an answer apart at its fences and tags."""

import re
import textwrap
from dataclasses import dataclass

from envserver.answers.literals import COMMENT_START, QUOTED

_WRAPPER = r"(?i:answer|final_answer|solution|code|pre|response|output|python|patch)"
_TOOL_CALL = (
    r"(?s:<(?P<call>(?:\w{1,9}:)?(?:tool_call|function_calls?|tool_use))>.*?(?:</(?P=call)>|\Z)"
    r"|<function=.*?(?:</function>|\Z)|(?:\[TOOL_CALLS\]|<[|\uff5c](?:tool|python_tag)).*)"
    r'|^\{"name": ?"\w+", ?"(?:parameters|arguments)".*'
)
# A diff of a Markdown file has fences of its own, but none that is glued to a line's end.
_HUNK = r"^@@ .*+\n(?:(?:[-+ \\](?!.*[^`\s]```$).*+)?\n)*"
_BOUNDARY = re.compile(
    rf"(?P<fence>`{{3,}}+|^ *+~{{3,}}+(?=[\w+ \r]*+$))|(?P<tool>{_TOOL_CALL})"
    rf"|(?P<tag>(?<!\w)<{_WRAPPER}(?: \w+=[^<>\n]{{1,80}})?>|</{_WRAPPER}>|\[/?PYTHON\])"
    rf"|{_HUNK}|{QUOTED}|{COMMENT_START}(?:[^`<\n]{{0,200}} )?(?:```|<\w).*",
    re.MULTILINE,
)
_LABEL = re.compile(
    r" ?\{?\.?([\w+#-]{1,20})\}?(?:[: ][\w./-]+\.\w+|\.\w+| +\{.*\}| +\w+=.*)?[ \t\r]*\n"
    r"|(python3?|py|cpp|c\+\+|c|rust|go|java|javascript|js|perl|bash|sh)"
    r"(?: +|(?=def |import |from |#include))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Block:
    text: str
    label: str = ""
    """The language that its fence names, in lower case."""


def blocks_in(answer: str) -> list[Block]:
    """The stretches between fences and tags such as `<answer>`, without tool calls.

    Models leave fences out and glue them to words, so no fence is trusted to open or to close.
    Prose is therefore a block too, and the caller tells code by what it says.
    """
    if answer.count("\r\n") == answer.count("\n"):
        answer = answer.replace("\r\n", "\n")
    answer = answer.removeprefix("\ufeff")
    blocks = []
    start, label, opening, is_indented = 0, "", "", False
    for boundary in _BOUNDARY.finditer(answer):
        fence = (boundary["fence"] or "").lstrip()
        if boundary.lastgroup is None or boundary.start() < start:
            continue
        if opening and not fence.startswith(opening):
            continue
        blocks.append(_block(answer[start : boundary.start()], label, is_indented))
        named = _LABEL.match(answer, boundary.end()) if fence else None
        start = named.end() if named else boundary.end()
        label = (named[1] or named[2]).lower() if named else ""
        is_indented = bool(fence) and answer.endswith("  ", 0, boundary.end() - len(fence))
        # Up to its match, a fence holds those that are shorter or of the other kind.
        holds = label not in ("", "markdown", "md") and answer.find(fence[:6], start) >= 0
        opening = fence[:6] if holds else ""
    blocks.append(_block(answer[start:], label, is_indented))
    return [block for block in blocks if block.text.strip()]


def _block(text: str, label: str, is_indented: bool) -> Block:
    return Block(textwrap.dedent(text) if is_indented else text, label)
