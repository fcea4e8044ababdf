"""Unified diffs whose size and cost are bounded, whatever the agent wrote."""

import difflib

from envserver.sandbox.limits import KIB
from envserver_protocol.text import head_and_tail

MAX_DIFF_BYTES = 8 * KIB
# Lines before times lines after. difflib takes cubic time on repeated lines, on the event loop.
MAX_COMPARED_PAIRS = 2500
CONTEXT_LINES = 3


def bounded_diff(old: bytes, new: bytes) -> str | None:
    """One hunk, from the first change to the last. None if either is not text."""
    try:
        before, after = old.decode().splitlines(), new.decode().splitlines()
    except UnicodeDecodeError:
        return None
    if before == after:
        return ""
    head = _common_start(before, after)
    tail = _common_start(before[head:][::-1], after[head:][::-1])
    removed, added = before[head : len(before) - tail], after[head : len(after) - tail]
    lead = before[max(head - CONTEXT_LINES, 0) : head]
    trail = before[len(before) - tail :][:CONTEXT_LINES]

    start, context = head - len(lead), len(lead) + len(trail)
    header = (
        f"@@ -{_range(start, context + len(removed))} +{_range(start, context + len(added))} @@"
    )
    lines = [header, *_marked(" ", lead), *_compare(removed, added), *_marked(" ", trail)]
    return head_and_tail("\n".join(lines), MAX_DIFF_BYTES)


def _compare(removed: list[str], added: list[str]) -> list[str]:
    if len(removed) * len(added) > MAX_COMPARED_PAIRS:
        return _marked("-", removed) + _marked("+", added)
    lines = []
    matcher = difflib.SequenceMatcher(None, removed, added)
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if kind == "equal":
            lines += _marked(" ", removed[old_from:old_to])
        else:
            lines += _marked("-", removed[old_from:old_to]) + _marked("+", added[new_from:new_to])
    return lines


def _marked(sign: str, lines: list[str]) -> list[str]:
    return [sign + line for line in lines]


def _common_start(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"
