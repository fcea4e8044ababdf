"""Reads TRL's prompts and completions, which are plain text or lists of chat messages."""

from typing import Any


def as_messages(turns: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else list(turns or ())


def text_of(message: Any) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or "" for block in content)


def last_reply(completion: Any) -> str:
    """The last message, if it is the model's plain text. The server finds the answer in it."""
    match as_messages(completion, "assistant"):
        case [*_, {"role": "assistant"} as last] if not last.get("tool_calls"):
            return text_of(last)
    return ""
