"""Gets exact token ids from llama.cpp, and checks that it shows the model its tools."""

import logging
from collections.abc import Mapping
from typing import Any

from envserver.llm.controls import has_image
from envserver.llm.errors import EndpointError
from envserver.llm.transport import Transport

# They put the sampled ids in the reply's `__verbose`. Other engines ignore them.
RAW_TOKENS = {"verbose": True, "return_tokens": True, "response_fields": ["tokens"]}
_LACKS_IDS = (
    "%s left out some token ids of a reply, so such replies are recorded with none. "
    "Start llama-server with -lv 10 --log-disable."
)
_HIDES_TOOLS = (
    "The chat template at {} shows the model no tools. Start llama-server with a "
    "--chat-template-file that does, or play without them: --sampling tool_choice=none."
)

logger = logging.getLogger(__name__)


def is_from_llama_cpp(response: Any) -> bool:
    match response:
        case {
            "timings": {"predicted_n": int()},
            "usage": {"prompt_tokens": int(), "completion_tokens": int()},
        }:
            return True
    return False


class LlamaCpp:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._is_template_checked = False
        self._has_lacked_ids = False

    async def check_template(self, control: Mapping[str, Any]) -> None:
        """It drops the tools without a word if the template has none, and the model would fail."""
        if self._is_template_checked or not control.get("tools"):
            return
        if control.get("tool_choice") == "none":
            return
        without = {key: control[key] for key in control.keys() - {"tools", "tool_choice"}}
        prompt = await self._render(control)
        bare = prompt and await self._render(without)
        if prompt and prompt == bare:
            raise EndpointError(_HIDES_TOOLS.format(self._transport.address))
        self._is_template_checked = bare is not None

    async def add_token_ids(self, response: Any, request: Mapping[str, Any]) -> None:
        """In vLLM's spelling. Whatever has another length than the engine counted is left out.

        Its `logprobs` lack the tokens of a stop word, and those that end within a character.
        """
        choice, usage = response["choices"][0], response["usage"]
        entries = (choice.get("logprobs") or {}).get("content") or []
        listed = _ids({"tokens": [each.get("id") for each in entries]}, usage["completion_tokens"])
        raw = _ids(response.pop("__verbose", None), usage["completion_tokens"])
        choice["token_ids"] = raw or listed
        if not (raw or listed or self._has_lacked_ids):
            self._has_lacked_ids = True
            logger.warning(_LACKS_IDS, self._transport.address)
        # A token from speculative decoding has no alternatives, and 0 for its log-probability.
        if not (listed and all(each.get("top_logprobs") for each in entries)):
            choice["logprobs"] = None
        # No reply has the prompt's ids, so the engine repeats the two steps that made them.
        if not has_image(request["messages"]) and (prompt := await self._render(request)):
            text = {"model": request.get("model"), "content": prompt, "add_special": True}
            tokenized = await self._transport.send_to_root("/tokenize", text)
            response["prompt_token_ids"] = _ids(tokenized, usage["prompt_tokens"])

    async def _render(self, request: Mapping[str, Any]) -> str | None:
        match await self._transport.send_to_root("/apply-template", request):
            case {"prompt": str(prompt)}:
                return prompt
        return None


def _ids(holder: Any, count: int) -> list[int] | None:
    match holder:
        case {"tokens": list(ids)} if len(ids) == count:
            return ids if all(isinstance(each, int) and 0 <= each < 2**31 for each in ids) else None
    return None
