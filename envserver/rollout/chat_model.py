"""A model that plays by calling tools and by talking."""

import contextlib
import itertools
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from envserver.environment.tools import SUBMIT
from envserver.llm.completions import Completion, ToolCall, for_next_request, read_completion
from envserver.llm.controls import control_of
from envserver.llm.endpoint import Endpoint
from envserver.llm.errors import PassingError, RefusedConversationError
from envserver.rollout.policy import Memory, Rollout
from envserver_client import AsyncEnv, RequestError, StepResult
from envserver_client.results import encoded_images
from envserver_protocol.replies import ToolDescription
from envserver_protocol.speech import is_plain_chat
from envserver_protocol.text import without_pixels

TOO_LATE = "The episode has ended."


class ChatModel:
    """Any OpenAI-compatible endpoint, such as vLLM's or SGLang's.

    Args:
        url: Such as `http://localhost:8001/v1`.
        api_key: By default OPENAI_API_KEY, and if empty none. It is never recorded.
        sampling: Fields for every request, such as `temperature` and `max_tokens`.
        grade_last_message: Whether a message with no tool call is submitted as the answer.
            Otherwise the episode is then graded as it stands. In a conversation, it is always said.
        vision: Whether the model is shown a result's images.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        sampling: Mapping[str, object] | None = None,
        system_prompt: str | None = None,
        grade_last_message: bool = True,
        vision: bool = False,
    ) -> None:
        key = os.environ.get("OPENAI_API_KEY") if api_key is None else api_key
        self._endpoint = Endpoint(url, key)
        self._request = {**(sampling or {}), "model": model}
        self._opening = [{"role": "system", "content": system_prompt}] if system_prompt else []
        self._grade_last_message = grade_last_message
        self._vision = vision
        self.labels: Mapping[str, object] = {
            "policy": self._endpoint.address,
            "model": model,
            "sampling": dict(sampling or {}),
            "system_prompt": system_prompt,
            "grade_last_message": grade_last_message,
            "vision": vision,
        }

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout, memory: Memory) -> None:
        rollout.messages = [*self._opening, {"role": "user", "content": prompt}]
        offered = {tool["name"]: ToolDescription(**tool) for tool in await env.tools()}
        says_text = env._is_conversation or (self._grade_last_message and SUBMIT in offered)
        is_chat = says_text and is_plain_chat(offered, [prompt])
        tools = [] if is_chat else [tool.as_function() for tool in offered.values()]
        steps = _Steps(env, rollout)
        try:
            while rollout.status == "running":
                completion = await self._take_turn(env, tools, rollout, memory)
                if not completion.tool_calls:
                    if not says_text:
                        break
                    following = await steps.say(completion.text)
                    if rollout.status == "running":
                        rollout.messages.append({"role": "user", "content": following})
                for call in completion.tool_calls:
                    rollout.messages.append(_answer_to(call, await steps.run(call)))
                if (images := steps.take_images()) and self._vision:
                    # The API allows them only in a user's message.
                    rollout.messages.append({"role": "user", "content": images})
        except RefusedConversationError as error:
            if not rollout.model_calls:
                raise PassingError(str(error)) from error
            # The model's own doing, such as a full context, so it must not end unscored.
            rollout.explanation = str(error)
        with contextlib.suppress(RequestError):  # too large to send; the steps are there anyway
            messages = list(map(without_pixels, rollout.messages))
            await env.annotate(messages=messages, tools=[] if is_chat else None)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _take_turn(
        self, env: AsyncEnv, tools: list[Any], rollout: Rollout, memory: Memory
    ) -> Completion:
        turn = len(rollout.model_calls)
        is_new = turn >= len(memory.replies)
        if is_new:
            messages = list(map(for_next_request, rollout.messages))
            request = {**self._request, "messages": messages}
            request |= {"tools": tools} if tools else {}  # endpoints refuse an empty list
            reply = await self._endpoint.complete(request, control_of(request))
        else:
            reply = memory.replies[turn]
        completion = read_completion(reply, turn)
        completion.model_call.message_index = len(rollout.messages)
        rollout.messages.append(completion.message)
        rollout.model_calls.append(completion.model_call)
        rollout.calls_in_text += completion.has_call_in_text
        if is_new:
            memory.keep(reply)
            # One at a time: each holds the whole conversation's ids, and all would not fit.
            with contextlib.suppress(RequestError):
                await env.annotate(model_calls=[completion.model_call])
        return completion


class _Steps:
    """Numbers them from 1, so that the journal answers those of a resumed conversation."""

    def __init__(self, env: AsyncEnv, rollout: Rollout) -> None:
        self._env = env
        self._rollout = rollout
        self._numbers = itertools.count(1)
        self._images: list[dict[str, str]] = []

    def take_images(self) -> list[dict[str, Any]]:
        """Those of the steps since the last call, as parts of a message."""
        images, self._images = self._images, []
        addresses = (f"data:{image['media_type']};base64,{image['data']}" for image in images)
        return [{"type": "image_url", "image_url": {"url": address}} for address in addresses]

    async def run(self, call: ToolCall) -> str:
        def send(arguments: str, number: int) -> Awaitable[StepResult[Any]]:
            action = {"tool_name": call.name, "arguments": arguments, "metadata": {"step": number}}
            return self._env.step(action)

        # The start of the arguments is malformed, which makes them a mistake like any other.
        return await self._step(send, call.arguments, if_too_large=call.arguments[:100])

    async def say(self, text: str) -> str:
        """Unchanged, since only the server reads answers."""
        return await self._step(self._env._say, text, if_too_large="")

    async def _step(
        self, send: Callable[[str, int], Awaitable[StepResult[Any]]], text: str, if_too_large: str
    ) -> str:
        if self._rollout.status != "running":
            return TOO_LATE
        number = next(self._numbers)
        try:
            step = await send(text, number)
        except RequestError:
            step = await send(if_too_large, number)
        self._rollout.count(step)
        self._images += encoded_images(step)
        return step.text


def _answer_to(call: ToolCall, text: str) -> dict[str, Any]:
    if call.id is None:
        return {"role": "user", "content": text}
    return {"role": "tool", "tool_call_id": call.id, "content": text}
