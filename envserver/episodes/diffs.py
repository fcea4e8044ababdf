"""Unified diffs whose size and cost are bounded, whatever the agent wrote."""

import difflib

from envserver.protocol.text import head_and_tail
from envserver.sandbox.limits import KIB

MAX_DIFF_BYTES = 8 * KIB
# difflib takes quadratic time on repetitive text, and it runs on the event loop.
MAX_COMPARED_LINES = 500


def bounded_diff(old: bytes, new: bytes) -> str | None:
    """None if either is not text, or if comparing them would take too long."""
    try:
        before, after = old.decode().splitlines(), new.decode().splitlines()
    except UnicodeDecodeError:
        return None
    # Most edits are local, so the lines around them need not be compared.
    head = max(_common_start(before, after) - 3, 0)
    tail = max(_common_start(before[head:][::-1], after[head:][::-1]) - 6, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if min(len(before), len(after)) > MAX_COMPARED_LINES:
        return None

    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes():
        old_span, new_span = (group[0][1], group[-1][2]), (group[0][3], group[-1][4])
        lines.append(f"@@ -{_range(old_span, head)} +{_range(new_span, head)} @@")
        for kind, old_from, old_to, new_from, new_to in group:
            sign = " " if kind == "equal" else "-"
            lines += [sign + line for line in before[old_from:old_to]]
            lines += ["+" + line for line in after[new_from:new_to] if kind != "equal"]
    return head_and_tail("\n".join(lines), MAX_DIFF_BYTES)


def _common_start(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _range(span: tuple[int, int], offset: int) -> str:
    length = span[1] - span[0]
    return f"{offset + span[0] + bool(length)},{length}"
