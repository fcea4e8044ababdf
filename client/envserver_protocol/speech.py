"""The names under which a model's plain reply travels. It imports nothing heavy, for clients."""

import re
from collections.abc import Iterable

MESSAGE = "(message)"
"""The `tool_name` of a step that is a plain reply. No tool can have it."""
SAY = "say"
"""The tool that stands for a plain reply, where a loop stops at plain text."""
SAY_MARK = "envserver/message"
"""In the `_meta` of that tool, in MCP's list."""

_NAMES_SUBMIT = re.compile(r"[`'\"]submit\b|\b(?:call|use|using|with|the) submit\b", re.IGNORECASE)


def names_submit(prompt: str) -> bool:
    return _NAMES_SUBMIT.search(prompt) is not None


def is_plain_chat(tools: Iterable[str], prompts: Iterable[str]) -> bool:
    """Whether a model needs no tool: a reply does all that `submit` would."""
    return list(tools) == ["submit"] and not any(map(names_submit, prompts))
