"""Asks for a chat completion. If none comes, decides whether the conversation is to blame."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from envserver.llm.errors import EndpointError, PassingError, RefusedConversationError
from envserver.llm.llama_cpp import RAW_TOKENS, LlamaCpp, is_from_llama_cpp
from envserver.llm.transport import MAY_PASS, NO_ANSWER, OVERLOADED, TRIES, Failure, Transport

Request = Mapping[str, Any]

# vLLM, SGLang and llama.cpp take all of these. Others refuse some, so each is given up in turn.
TOKEN_IDS: Sequence[Request] = (
    {"logprobs": True, "top_logprobs": 0, "return_token_ids": True, **RAW_TOKENS},
    {"logprobs": True},
    {},
)
# Credit and rate limits can let a short request through, so a control proves nothing about them.
_OF_THE_ACCOUNT = (401, 402, *OVERLOADED)
FULL_CONTEXT = re.compile(
    r"maximum context length|context_length_exceeded|exceeds? the (available )?context"
    r"|prompt is too long|longer than the (model's context|maximum model) length"
    r"|exceeds the maximum allowed length \(\d+ tokens",
    re.IGNORECASE,
)
# These words only ever lead to a grade, so an agent gains nothing by having them echoed.
_NAMES_THE_CONVERSATION = re.compile(
    f"{FULL_CONTEXT.pattern}|content_filter|content_policy_violation", re.IGNORECASE
)
_EXCEEDS_ANY_RATE = "Request too large"

logger = logging.getLogger(__name__)


class Endpoint:
    """An OpenAI-compatible one.

    Args:
        key_variable: Where the key comes from, for the message that it was refused.
        extras: Fields to add to each request: the first set of them that is not refused.
        may_be_restarting: Otherwise one that has never been reached is taken for a wrong URL.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None,
        *,
        key_variable: str = "OPENAI_API_KEY",
        extras: Sequence[Request] = TOKEN_IDS,
        timeout_s: float = 900,
        may_be_restarting: bool = False,
    ) -> None:
        self._transport = Transport(url, api_key, timeout_s, may_be_restarting)
        self._llama_cpp = LlamaCpp(self._transport)
        self.address = self._transport.address
        self._key_variable = key_variable
        self._extras = extras
        self._has_answered = False
        self._template_opens_reasoning = False
        self._coincidences = 0
        """How often a server error, which might have passed anyway, went with the extras."""

    async def complete(self, request: Request, control: Request) -> Any:
        """`control` is like the request, but holds nothing of the model's making.

        Raises RefusedConversationError if the endpoint fails on the request alone, and otherwise
        PassingError or EndpointError.
        """
        # Twice, so that a fault that comes and goes is not taken for the conversation's.
        for _ in range(2):
            outcome = await self._ask(request)
            if not isinstance(outcome, Failure):
                if "logprobs" in self._extras[0] and is_from_llama_cpp(outcome):
                    await self._llama_cpp.check_template(control)
                    await self._llama_cpp.add_token_ids(outcome, request)
                return self._with_reasoning_marked(outcome)
            if _is_plainly_of(request, outcome):
                break
            if outcome.status in _OF_THE_ACCOUNT and _EXCEEDS_ANY_RATE not in outcome.message:
                raise self._error_for(outcome)
            # Given many tries, a control would slip through a partial outage.
            await self.check(control, 1 if outcome.status in (*MAY_PASS, NO_ANSWER) else TRIES)
        raise RefusedConversationError(outcome.message)

    async def check(self, control: Request, tries: int = TRIES) -> None:
        """Raises PassingError or EndpointError unless it is answered."""
        if isinstance(outcome := await self._ask(control, tries), Failure):
            raise self._error_for(outcome)

    async def close(self) -> None:
        await self._transport.close()

    async def _ask(self, request: Request, tries: int = TRIES) -> Any | Failure:
        choices, was_by_chance = self._extras, False
        for number, extras in enumerate(choices):
            outcome = await self._transport.send({**extras, **request}, tries)
            if not isinstance(outcome, Failure):
                # Extras that have worked are kept, or one conversation could cost all theirs.
                self._coincidences += was_by_chance
                if not self._has_answered and (not was_by_chance or self._coincidences > 2):
                    self._settle_on(choices[number:])
                break
            if outcome.status in (*OVERLOADED, NO_ANSWER) or _is_plainly_of(request, outcome):
                break
            if outcome.status in MAY_PASS:
                was_by_chance, tries = True, 1
        return outcome

    def _with_reasoning_marked(self, response: Any) -> Any:
        """A chat template may open `<think>`. A reply that is cut short then shows no tag."""
        choice = response["choices"][0]
        text = (choice.get("message") or {}).get("content")
        if isinstance(text, str) and "<think>" not in text:
            if "</think>" in text:
                self._template_opens_reasoning |= "\n</think>\n" in text
            elif self._template_opens_reasoning and choice.get("finish_reason") == "length":
                choice["message"]["content"] = f"<think>{text}"
        return response

    def _settle_on(self, extras: Sequence[Request]) -> None:
        if self._extras is TOKEN_IDS and len(extras) < len(TOKEN_IDS):
            logger.warning("%s refuses to give token ids, so none are recorded.", self.address)
        self._extras, self._has_answered = extras, True

    def _error_for(self, failure: Failure) -> EndpointError | PassingError:
        if failure.status in MAY_PASS or (failure.status == NO_ANSWER and self._has_answered):
            return PassingError(failure.message)
        if failure.status in (401, 403):
            refused = f"The endpoint refused the API key. Set {self._key_variable}."
            return EndpointError(f"{refused} {failure.message}")
        hint = " Check the URL and the model's name." if failure.status in (404, 405) else ""
        return EndpointError(failure.message + hint)


def _is_plainly_of(request: Request, failure: Failure) -> bool:
    """It saves the control for the commonest refusals."""
    has_spoken = any(message["role"] == "assistant" for message in request["messages"])
    return has_spoken and bool(_NAMES_THE_CONVERSATION.search(failure.message))
