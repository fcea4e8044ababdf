"""Reads TRL's prompts and completions, which are plain text or lists of chat messages."""

from collections.abc import Mapping
from typing import Any, Self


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
