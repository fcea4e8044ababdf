"""Tells what a model said from what it thought."""

import re

from envserver.answers.literals import COMMENT_START, QUOTED

_NAME = r"(?:\w{1,9}:)?(?i:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)"
_OPENING = (
    rf"<think>|(?<!\w)<{_NAME}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|<\|channel\|>(?:analysis|commentary)|<\|channel>thought|\Aanalysis(?=[A-Z])"
)
_CLOSING = (
    rf"</{_NAME}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|<\|channel\|>final(?:<\|message\|>)?|assistantfinal|\[BEGIN FINAL RESPONSE\]"
)
_SPECIAL_TOKEN = (
    r"<\|(?:im_)?start\|>assistant|\[END FINAL RESPONSE\]"
    r"|<[|\uff5c](?!tool|python_tag)[\w\u2581]{1,40}[|\uff5c]>"
    r"|<(?:end_of_turn|eos|pad|turn\||seed:eos)>|</s>(?=\s*+\Z)"
)
_TAG = rf"(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})|(?P<token>{_SPECIAL_TOKEN})"
_FENCED = rf"^ *+```\w.*+\n(?:(?!.*```|{_CLOSING}).*+\n)* *+```(?=\s*?$)"
_IN_A_COMMENT = rf"{COMMENT_START}[^<\n]{{0,200}} <.*"
_ANY_TAG = re.compile(_TAG)
_TAG_OR_LITERAL = re.compile(f"{_TAG}|{_FENCED}|{QUOTED}|{_IN_A_COMMENT}", re.MULTILINE)
_CLOSING_A_LINE = re.compile(rf"(?:{_CLOSING})(?=[ \t\r]*+\n)")
_BLANK_LINES = re.compile(r"\A\s*\n")


def final_answer(reply: str) -> str:
    """A reply without its reasoning and special tokens. `verify` is given this.

    Reasoning that is never closed was cut off, and reaches to the end. Reasoning that is never
    opened was opened by the chat template. A tag inside code is part of that code.
    """
    if not _ANY_TAG.search(reply):
        return reply
    said: list[str] = []
    start, end = 0, len(reply.rstrip())
    is_thinking = has_thought = False
    for tag in _TAG_OR_LITERAL.finditer(reply):
        if tag.lastgroup is None:
            continue
        if not is_thinking:
            said.append(reply[start : tag.start()])
        start = tag.end()
        if tag.lastgroup == "opening":
            is_thinking = True
        elif tag.lastgroup == "closing":
            # Some models close their reasoning once more, after the answer.
            if not is_thinking and (not has_thought or start < end):
                said.clear()
            is_thinking, has_thought = False, True
    if not is_thinking:
        said.append(reply[start:])
    closing = _CLOSING_A_LINE.search(reply, start) if is_thinking or not has_thought else None
    # A stray quote in the reasoning can make its end look like a part of a string.
    if closing and (is_thinking or _is_stray(closing)):
        said, start = [reply[closing.end() :]], closing.end()
    newline = "\r\n" if reply.count("\r\n") == reply.count("\n") > 0 else "\n"
    return _BLANK_LINES.sub("", newline.join(filter(str.strip, said))) if start else reply


def _is_stray(closing: re.Match[str]) -> bool:
    """It has a line of its own, and no string or fence is open after it."""
    before, after = closing.string[: closing.start()], closing.string[closing.end() :]
    return before.endswith("\n") and not any(after.count(mark * 3) % 2 for mark in "\"'`")
