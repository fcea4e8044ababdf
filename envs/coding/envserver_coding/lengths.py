"""How many tokens a solution takes, so that a trainer can leave room for it."""

import json
import string

TOKENS_TO_EXPLORE = 8192
"""For reading files and running commands, which a reference has no need to do."""
_TOKENS_OF_CALLS = 128
_LETTERS = string.ascii_letters.encode()


def tokens_to_write(code: str | None) -> int:
    """In a tool call, erring high: one for three letters, an indent, or any other character."""
    written = json.dumps((code or "").replace("    ", " ")).encode()
    others = len(written.translate(None, _LETTERS))
    return _TOKENS_OF_CALLS + others + (len(written) - others) // 3
