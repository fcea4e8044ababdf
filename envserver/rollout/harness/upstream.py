"""How OpenEnv's capture application reaches the model: by our endpoint, which holds the key."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from openenv.core.harness.capture.upstream import InferenceClient, UpstreamHTTPError

from envserver.llm.completions import read_completion
from envserver.llm.controls import Message, control_after
from envserver.llm.endpoint import FULL_CONTEXT, Endpoint
from envserver.llm.errors import PassingError, RefusedConversationError
from envserver.rollout.harness.requests import is_plain_chat, samples_freely, with_whole_replies
from envserver_protocol.errors import EnvserverError

# An engine or a provider takes others that fetch addresses, search the web or run a template.
PASSED_FIELDS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("max_tokens", "max_completion_tokens", "stop", "seed", "reasoning_effort", "temperature"),
    *("top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
}


@dataclass(frozen=True)
class Answered:
    """What OpenEnv does not record of a call."""

    prompt_tokens: int | None
    completion_tokens: int | None
    freely: bool


class Upstream(InferenceClient):  # type: ignore[misc]
    """For one episode."""

    def __init__(self, endpoint: Endpoint, sampling: Mapping[str, object]) -> None:
        super().__init__(endpoint.address)
        self.failure: EnvserverError | None = None
        """Of the endpoint, and so through no fault of the model."""
        self.answered: list[Answered] = []
        self.calls_in_text = 0
        self._endpoint = endpoint
        self._sampling = sampling
        self._first: dict[str, Any] = {}
        """The only request that is surely the harness's, since the model had had no say."""
        self._replies: list[Message] = []
        self._unanswered = 0

    async def check_if_unanswered(self) -> None:
        if self._unanswered and self.failure is None:
            self._unanswered = 0
            try:
                await self._endpoint.check(control_after(self._first, self._replies))
            except EnvserverError as error:
                self.failure = error

    async def completion(self, request: dict[str, Any]) -> Any:
        if isinstance(messages := request.get("messages"), list):
            request["messages"] = with_whole_replies(messages)  # the capture records these
        return await super().completion(request)

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        if not is_plain_chat(body):
            raise UpstreamHTTPError(
                400, "Only well-formed text, inline images and function tools are passed on."
            )
        for name in body.keys() - PASSED_FIELDS:
            del body[name]
        body |= self._sampling  # in place, since the capture records what was asked for
        reply = await self._complete(body)
        completion = read_completion(reply, len(self.answered))
        call = completion.model_call
        # Without the fields that a harness may not send back.
        said = {key: completion.message.get(key) for key in ("content", "tool_calls")}
        self._replies.append(copy.deepcopy(said))
        self.calls_in_text += bool(body.get("tools")) and completion.has_call_in_text
        self.answered.append(
            Answered(call.prompt_tokens, call.completion_tokens, samples_freely(body))
        )
        reply["choices"][0]["token_ids"] = call.completion_token_ids  # it knows only this spelling
        return reply

    async def _complete(self, body: dict[str, Any]) -> Any:
        is_harnesses_own = not self._replies
        if is_harnesses_own:
            self._first = copy.deepcopy(body)
        self._unanswered += 1
        try:
            reply = await self._endpoint.complete(body, control_after(self._first, self._replies))
        except RefusedConversationError as error:
            self._unanswered -= 1
            if is_harnesses_own:
                self.failure = PassingError(str(error))
            # The sandbox reads the message. The capture ends the harness's run at this code.
            message = str(error).replace(self._endpoint.address, "The endpoint")
            code = "context_length_exceeded" if FULL_CONTEXT.search(message) else None
            raise UpstreamHTTPError(400, {"error": {"message": message, "code": code}}) from error
        except EnvserverError as error:
            self.failure = error
            raise UpstreamHTTPError(502, "The model cannot be reached.") from error
        self._unanswered -= 1
        return reply
