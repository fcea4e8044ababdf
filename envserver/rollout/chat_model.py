"""A model that plays by tool calling."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from envserver.environment.tools import SUBMIT
from envserver.rollout.completions import Completion, ToolCall, for_next_request, read_completion
from envserver.rollout.endpoint import ContextFullError, Endpoint
from envserver.rollout.policy import Rollout
from envserver_client import AsyncEnv, RequestError

TOO_LATE = "The episode has ended."


class ChatModel:
    """Any OpenAI-compatible endpoint, such as vLLM's or SGLang's.

    Args:
        url: Such as `http://localhost:8001/v1`.
        api_key: By default OPENAI_API_KEY. It is never recorded.
        sampling: Fields for every request, such as `temperature` and `max_tokens`.
        grade_last_message: If the model stops without `submit`, submit its last message.
            Otherwise the episode is graded as it stands.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        sampling: Mapping[str, object] | None = None,
        system_prompt: str | None = None,
        grade_last_message: bool = False,
    ) -> None:
        self._endpoint = Endpoint(url, api_key or os.environ.get("OPENAI_API_KEY"))
        self._request = {**(sampling or {}), "model": model}
        self._opening = [{"role": "system", "content": system_prompt}] if system_prompt else []
        self._grade_last_message = grade_last_message
        self.labels: Mapping[str, object] = {
            "policy": self._endpoint.address,
            "model": model,
            "sampling": dict(sampling or {}),
            "system_prompt": system_prompt,
            "grade_last_message": grade_last_message,
        }

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout) -> None:
        rollout.messages = [*self._opening, {"role": "user", "content": prompt}]
        tools = [_as_function(tool) for tool in await env.tools()]
        try:
            while rollout.status == "running":
                completion = await self._take_turn(env, tools, rollout)
                if not completion.tool_calls:
                    await self._submit_text(env, completion, rollout)
                    break
                for call in completion.tool_calls:
                    rollout.messages.append(_answer_to(call, await _run(env, call, rollout)))
        except ContextFullError:
            # The model's own doing, so it must not end unscored.
            rollout.explanation = "The conversation outgrew the model's context."
        with contextlib.suppress(RequestError):  # too large to send; the steps are there anyway
            await env.annotate(messages=rollout.messages)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _take_turn(self, env: AsyncEnv, tools: list[Any], rollout: Rollout) -> Completion:
        messages = list(map(for_next_request, rollout.messages))
        response = await self._endpoint.complete(
            {**self._request, "messages": messages, "tools": tools}
        )
        completion = read_completion(response, len(rollout.model_calls))
        completion.model_call.message_index = len(rollout.messages)
        rollout.messages.append(completion.message)
        rollout.model_calls.append(completion.model_call)
        # One at a time: each holds the whole conversation's ids, and together they would not fit.
        await env.annotate(model_calls=[completion.model_call])
        return completion

    async def _submit_text(self, env: AsyncEnv, completion: Completion, rollout: Rollout) -> None:
        if self._grade_last_message:
            with contextlib.suppress(RequestError):
                answer = completion.text.rpartition("</think>")[2]
                rollout.count(await env.call(SUBMIT, answer=answer))


async def _run(env: AsyncEnv, call: ToolCall, rollout: Rollout) -> str:
    if rollout.status != "running":
        return TOO_LATE
    step = await env.step({"tool_name": call.name, "arguments": call.arguments})
    rollout.count(step)
    return step.text


def _answer_to(call: ToolCall, text: str) -> dict[str, Any]:
    if call.id is None:
        return {"role": "user", "content": text}
    return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text}


def _as_function(tool: Mapping[str, Any]) -> dict[str, Any]:
    function = {"name": tool["name"], "description": tool["description"]}
    return {"type": "function", "function": {**function, "parameters": tool["input_schema"]}}
