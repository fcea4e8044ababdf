"""Checks a request for a model call. The agent's own commands can send one, so it may be anything.

What passes here is journalled and read by trainers, and an error there would cost the episode its
reward.
"""

import itertools
import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envserver.llm.transport import storable_json
from envserver_protocol.requests import LongList

DEEPEST = 64


def storable(content: bytes) -> bytes:
    """The same JSON with no lone surrogates. Raises ValueError for NaN or deep nesting."""
    body = json.loads(content)
    level = [body]
    for _ in range(DEEPEST):
        level = [inner for each in level for inner in _values_in(each)]
    if level:
        raise ValueError("It is nested too deeply.")
    return storable_json(body, allow_nan=False)


def _values_in(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def is_plain_chat(body: Mapping[str, Any]) -> bool:
    """Whether it is well formed, with nothing for which an endpoint might fetch an address."""
    try:
        _Chat.model_validate(body)
    except ValidationError:
        return False
    return True


def with_whole_replies(messages: list[Any]) -> list[Any]:
    """Through the Responses API, one reply's text and its calls come back as two messages.

    A model that read them so would learn to end its turn before it calls a tool.
    """
    joined = messages[:1]
    for before, message in itertools.pairwise(messages):
        is_text = _is_reply_with(before, "content", but_no="tool_calls")
        if is_text and _is_reply_with(message, "tool_calls", but_no="content"):
            joined[-1] = {**message, **before, "tool_calls": message["tool_calls"]}
        else:
            joined.append(message)
    return joined


def _is_reply_with(message: Any, key: str, *, but_no: str) -> bool:
    is_reply = isinstance(message, dict) and message.get("role") == "assistant"
    return is_reply and bool(message.get(key)) and not message.get(but_no)


def samples_freely(body: Mapping[str, Any]) -> bool:
    """Under a grammar or at temperature 0, a reply is no sample of the model's distribution."""
    return (
        body.get("tool_choice") in (None, "auto", "none")
        and body.get("response_format") in (None, {"type": "text"})
        and body.get("temperature") != 0
    )


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Text(_Strict):
    type: Literal["text"]
    text: str


class _Inline(_Strict):
    url: str = Field(pattern="^data:")


class _Image(_Strict):
    type: Literal["image_url"]
    image_url: _Inline
    text: str = ""
    """Readers join that of every part, whatever its type."""


class _Function(_Strict):
    name: str


class _Call(_Strict):
    id: str | None = None
    function: _Function


class _Message(_Strict):
    role: str
    content: str | LongList[_Text | _Image] | None = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: LongList[_Call] | None = None


class _Tool(_Strict):
    type: Literal["function"]
    function: _Function


class _Chat(_Strict):
    messages: LongList[_Message]
    tools: LongList[_Tool] | None = None
