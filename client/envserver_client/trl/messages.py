"""Reads TRL's prompts and completions, which are plain text or lists of chat messages."""

from typing import Any

from envserver.protocol.text import without_reasoning


def as_messages(turns: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else list(turns or ())


def text_of(message: Any) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or "" for block in content)


def final_answer(completion: Any) -> str:
    """The last message, if it is the model's plain text, without its reasoning."""
    match as_messages(completion, "assistant"):
        case [*_, {"role": "assistant"} as last] if not last.get("tool_calls"):
            text = without_reasoning(text_of(last))
            return "" if "<tool_call>" in text else text  # a call that TRL could not parse
    return ""
