"""Asks an OpenAI-compatible endpoint for a chat completion, and rides out its passing failures."""

import asyncio
import contextlib
import json
import logging
import random
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx

from envserver.errors import EnvserverError
from envserver.protocol.addresses import is_loopback
from envserver.rollout.policy import PassingError

TRIES = 6
REFUSALS = (400, 413, 422)
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 60
TIMEOUT = httpx.Timeout(900, connect=10, pool=None)
# vLLM and SGLang take all of these. Others refuse some, so each is given up in turn.
WISHES: list[dict[str, object]] = [
    {"logprobs": True, "top_logprobs": 0, "return_token_ids": True},
    {"logprobs": True},
    {},
]
_ABOUT_A_WISH = re.compile(
    r"logprob|token_ids|unknown|unrecognized|extra|unsupported|not supported"
)

logger = logging.getLogger(__name__)


class EndpointError(EnvserverError):
    """No episode can be played with this endpoint."""


class RefusedConversationError(Exception):
    """An endpoint that works will not take this conversation, most often for its length."""


class Endpoint:
    def __init__(self, url: str, api_key: str | None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise EndpointError(f"The model's URL is not valid: {error}.") from error
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = parts._replace(path=f"{path}/chat/completions").geturl()
        # With no password and no query, either of which may be a secret.
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self._api_key = (api_key or "").strip()
        if not re.fullmatch(r"[!-~]*", self._api_key):
            raise EndpointError("The API key holds a space or a character that is not ASCII.")
        self._is_local = is_loopback(parts.hostname or "")
        self._http: httpx.AsyncClient | None = None
        self._has_answered = False
        self._wishes = WISHES

    async def complete(self, request: Mapping[str, object]) -> Any:
        """Raises RefusedConversationError, PassingError or EndpointError."""
        for wishes in self._wishes:
            response = await self._post({**wishes, **request})
            if response.is_success and (reply := _json_of(response)):
                self._settle_on(wishes)
                return reply
            if response.status_code not in REFUSALS or not _ABOUT_A_WISH.search(
                response.text.lower()
            ):
                break
        match _json_of(response):
            # Some endpoints refuse a malformed tool call themselves, and say what it was.
            case {"error": {"failed_generation": str(text)}}:
                message = {"role": "assistant", "content": f"<tool_call>{text}</tool_call>"}
                return {"choices": [{"message": message, "finish_reason": "tool_use_failed"}]}
        raise self._refusal(response)

    def _settle_on(self, wishes: dict[str, object]) -> None:
        if not self._has_answered and wishes != WISHES[0]:
            logger.warning("%s refuses to give token ids, so none are recorded.", self.address)
        self._wishes, self._has_answered = [wishes], True

    async def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            await http.aclose()

    async def _post(self, body: Mapping[str, object]) -> httpx.Response:
        for tries_left in reversed(range(TRIES)):
            pause_s = FIRST_PAUSE_S * 2 ** (TRIES - 1 - tries_left) * random.uniform(0.5, 1)
            try:
                response = await self._client().post(self._url, content=json.dumps(body))
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                # One that has never answered is taken for a wrong URL, not for a restart.
                if not tries_left or not self._has_answered:
                    cause = self._without_key(str(error) or type(error).__name__)
                    raise EndpointError(f"No model answers at {self.address} ({cause}).") from None
            else:
                if not tries_left or not _may_pass(response):
                    break
                with contextlib.suppress(KeyError, ValueError):
                    pause_s = float(response.headers["retry-after"])
            await asyncio.sleep(min(LONGEST_PAUSE_S, pause_s))
        return response

    def _client(self) -> httpx.AsyncClient:
        if self._http is None:
            headers = {"Content-Type": "application/json"}
            headers |= {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}
            self._http = httpx.AsyncClient(
                headers=headers,
                timeout=TIMEOUT,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                trust_env=not self._is_local,
            )
        return self._http

    def _refusal(self, response: httpx.Response) -> Exception:
        status = response.status_code
        said = " ".join(self._without_key(response.text)[:300].split())
        message = f"{self.address} answered HTTP {status}: {said}"
        if status in (401, 403):
            return EndpointError(f"{self.address} refused the API key. Set OPENAI_API_KEY.")
        if status in REFUSALS and self._has_answered:
            return RefusedConversationError(message)
        if _may_pass(response) or (self._has_answered and status != 404):
            return PassingError(message)
        return EndpointError(f"{message} Check the URL and the model's name.")

    def _without_key(self, text: str) -> str:
        return text.replace(self._api_key, "[key]") if self._api_key else text


def storable_json(value: object, *, allow_nan: bool = True) -> bytes:
    """With `?` for half a surrogate pair, which a model can emit and nothing can store."""
    return json.dumps(value, ensure_ascii=False, allow_nan=allow_nan).encode(errors="replace")


def _may_pass(response: httpx.Response) -> bool:
    return response.status_code in (408, 409, 429, 500, 502, 503, 504, 529)


def _json_of(response: httpx.Response) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(storable_json(response.json()))
    return None
