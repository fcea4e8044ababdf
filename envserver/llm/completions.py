"""Reads a chat completion: the message, its tool calls, and the tokens behind it."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from envserver.answers.reasoning import final_answer
from envserver_protocol.requests import ModelCall

# After a quotation mark, the tag is part of an answer's code or words.
_UNPARSED_CALL = re.compile(r"""(?<!["'`])<tool_call>(.*?)(?:</tool_call>|$)""", re.DOTALL)
# How the model families write a call, when no parser of the endpoint's takes it out.
_CALL_IN_TEXT = re.compile(
    r"<tool_call>|<function=|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call|<.tool▁call"
    r'|to=functions\.|```tool_c|"name":\s?"[\w.-]{1,64}",\s{0,9}"(arguments|parameters)":'
)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')
LONGEST_NAME = 255
UNPARSED = "parse_failed"
"""The finish reason of a reply that the endpoint rejected. Its text may be only a part."""


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    """None if the endpoint did not see it as a call, and so expects no tool message."""
    name: str
    arguments: str
    """As the model wrote them. The server judges them, so that a mistake is a recorded step."""


@dataclass(frozen=True)
class Completion:
    message: dict[str, Any]
    tool_calls: list[ToolCall]
    model_call: ModelCall

    @property
    def text(self) -> str:
        """Without the reasoning that the endpoint has set apart."""
        return _text_of(self.message)

    @property
    def has_call_in_text(self) -> bool:
        said = self.text.rpartition("</think>")[2]  # with special tokens, which may mark a call
        return "tool_calls" not in self.message and bool(_CALL_IN_TEXT.search(said))


def read_completion(response: Any, turn: int) -> Completion:
    """Raises ValueError if it is none."""
    try:
        choice = response["choices"][0]
        if choice.get("finish_reason") == "error" or choice.get("error") or response.get("error"):
            raise ValueError("The endpoint broke off the model's reply.")
        was_withheld = choice.get("finish_reason") == "content_filter" and not choice.get("message")
        given = {} if was_withheld else choice["message"]
        message = {key: value for key, value in given.items() if value not in (None, [])}
        message = {"role": "assistant", "content": "", **message}
        for number, call in enumerate(message.get("tool_calls", ())):
            call["id"] = call.get("id") or f"call_{turn}_{number}"
        return Completion(message, _tool_calls(message), _model_call(response, choice))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("The reply is no chat completion.") from error


def for_next_request(message: dict[str, Any]) -> dict[str, Any]:
    """Endpoints check the earlier calls in a conversation, and would refuse it for a bad one."""
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        name = re.sub(r"[^\w-]", "_", str(call["function"].get("name")), flags=re.ASCII)[:64] or "_"
        calls.append(
            {**call, "function": {"name": name, "arguments": _parseable(_arguments(call))}}
        )
    return {**message, "tool_calls": calls}


def _text_of(message: dict[str, Any]) -> str:
    if isinstance(content := message["content"], str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _tool_calls(message: dict[str, Any]) -> list[ToolCall]:
    if calls := message.get("tool_calls"):
        return [
            ToolCall(call["id"], str(call["function"].get("name"))[:LONGEST_NAME], _arguments(call))
            for call in calls
        ]
    # vLLM and SGLang leave a call in the text when its JSON is malformed.
    said = final_answer(_text_of(message))
    return [_unparsed_call(text) for text in _UNPARSED_CALL.findall(said)]


def _unparsed_call(text: str) -> ToolCall:
    name = found[1] if (found := _NAME.search(text)) else ""
    try:
        arguments = json.dumps(json.loads(text)["arguments"])
    except (ValueError, LookupError, TypeError, RecursionError):
        arguments = text.strip()
    return ToolCall(None, name[:LONGEST_NAME], arguments)


def _arguments(call: dict[str, Any]) -> str:
    arguments = call["function"].get("arguments") or "{}"
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _parseable(arguments: str) -> str:
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _model_call(response: Any, choice: Any) -> ModelCall:
    usage = response.get("usage") or {}
    logprobs = [
        token.get("logprob") for token in (choice.get("logprobs") or {}).get("content") or ()
    ]
    are_numbers = logprobs and all(
        isinstance(each, int | float) and not math.isnan(each) for each in logprobs
    )
    return ModelCall(
        model=response.get("model"),
        finish_reason=choice.get("finish_reason"),
        prompt_tokens=usage.get("prompt_tokens"),
        completion_tokens=usage.get("completion_tokens"),
        # vLLM's spelling, then SGLang's.
        prompt_token_ids=response.get("prompt_token_ids") or choice.get("prompt_token_ids"),
        completion_token_ids=choice.get("token_ids") or choice.get("response_token_ids"),
        logprobs=[max(each, -9999) for each in logprobs] if are_numbers else None,
    )
