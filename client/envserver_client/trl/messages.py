"""Reads TRL's prompts and completions, which are plain text or lists of chat messages."""

from typing import Any


def as_messages(turns: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else list(turns or ())


def text_of(message: Any) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or "" for block in content)
