"""Reads prompts and completions, which are plain text, lists of chat messages or tokens."""

from collections.abc import Mapping
from typing import Any, Self

# Enough to hold a tag, however the tokenizer splits it.
_TOKENS_OF_A_TAG = 16


class TaskPrompt(str):
    """TRL hands a harness's session only the prompt, which is slow to find in a large source."""

    task_id: str

    @classmethod
    def of(cls, task: Mapping[str, Any]) -> Self:
        prompt = cls(task["prompt"])
        prompt.task_id = task["task_id"]
        return prompt


def as_messages(turns: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else list(turns or ())


def text_of(message: Any) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or "" for block in content)


def is_special(tokenizer: Any, ids: list[int]) -> bool:
    return not tokenizer.decode(ids, skip_special_tokens=True)


def opens_reasoning(tokenizer: Any, context: list[int]) -> bool:
    return bool(tokenizer.decode(context[-_TOKENS_OF_A_TAG:]).rstrip().endswith("<think>"))


def sampled_text(tokenizer: Any, context: list[int], ids: list[int]) -> str:
    """With its special tokens, which may mark reasoning or a call, but for the one that ends it."""
    written: str = tokenizer.decode(ids[:-1] if is_special(tokenizer, ids[-1:]) else ids)
    if opens_reasoning(tokenizer, context) and "</think>" not in written:
        return ""  # it is all reasoning, which only the prompt shows
    return written
