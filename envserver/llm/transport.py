"""Sends one request to a chat endpoint, and retries it after transient failures."""

import asyncio
import contextlib
import json
import logging
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

from envserver.llm.completions import UNPARSED, read_completion
from envserver.llm.errors import EndpointError
from envserver_protocol.addresses import is_loopback
from envserver_protocol.text import encodable

TRIES = 6
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 60
ROUTE = "/chat/completions"
NO_ANSWER = 0
OVERLOADED = (429, 503, 529)
MAY_PASS = (*OVERLOADED, 408, 409, 500, 502, 504, *range(520, 525))
# Shorter values, such as a version's number, are no keys, and hiding them would garble messages.
_SHORTEST_SECRET = 4
# llama.cpp's, for a reply that its parser rejects. Newer builds do not quote the reply.
_UNPARSED_REPLY = re.compile(
    r"Failed to parse input at pos \d+(?:: (.*))?|The model produced output that does not match",
    re.DOTALL,
)
# llama.cpp then fails every request, whichever is the longest.
_SHARED_CONTEXT = (
    "shares one context among its requests, and together they have filled it. "
    "Start llama-server with --parallel N, or lower --concurrency."
)


@dataclass(frozen=True)
class Failure:
    status: int
    """HTTP's, or the one that an error in the body stands for, or NO_ANSWER."""
    message: str
    wait_s: float | None = None
    timed_out: bool = False

    @property
    def is_worth_repeating(self) -> bool:
        return self.status in (*MAY_PASS, NO_ANSWER, 200)


class Transport:
    def __init__(
        self, url: str, api_key: str | None, timeout_s: float, may_be_restarting: bool
    ) -> None:
        try:
            parts = urlsplit(url.strip())
        except ValueError as error:
            raise EndpointError("The model's URL is not valid.") from error
        path = parts.path.rstrip("/")
        base = path.removesuffix(ROUTE)
        # A bare host serves at /v1, or else at its root.
        bases = [base] if path else ["/v1", ""]
        self._urls = [parts._replace(path=each + ROUTE).geturl() for each in bases]
        # With no password and no query, either of which may be a secret.
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{base or '/v1'}"
        self._api_key = (api_key or "").strip()
        if not re.fullmatch(r"[!-~]*", self._api_key):
            raise EndpointError("The API key holds a space or a character that is not ASCII.")
        secrets = [self._api_key, parts.query, parts.password or "", unquote(parts.password or "")]
        secrets += [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        self._secrets = [each for each in secrets if len(each) >= _SHORTEST_SECRET]
        self._is_local = is_loopback(parts.hostname or "")
        self._timeout_s = timeout_s
        self._http: httpx.AsyncClient | None = None
        self._may_be_restarting = may_be_restarting

    async def send(self, request: Mapping[str, object], tries: int = TRIES) -> Any | Failure:
        """A chat completion, or why the last try gave none."""
        for number in range(1, tries):
            outcome = await self._post(request)
            if not isinstance(outcome, Failure) or not outcome.is_worth_repeating:
                return outcome
            if not self._may_be_restarting or (outcome.timed_out and number > 1):
                return outcome
            backoff_s = FIRST_PAUSE_S * 2**number * random.uniform(0.25, 0.5)
            pause_s = backoff_s if outcome.wait_s is None else outcome.wait_s
            await asyncio.sleep(min(LONGEST_PAUSE_S, pause_s))
        return await self._post(request)

    async def send_to_root(self, route: str, request: Mapping[str, object]) -> Any:
        """For an engine's own routes, which are beside /v1. None if no JSON comes."""
        parts = urlsplit(self._urls[0])
        root = parts.path.removesuffix(ROUTE).removesuffix("/v1")
        url = parts._replace(path=root + route).geturl()
        with contextlib.suppress(httpx.HTTPError):
            return _json_of(await self._client().post(url, content=json.dumps(request)))
        return None

    async def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            await http.aclose()

    async def _post(self, request: Mapping[str, object]) -> Any | Failure:
        try:
            for url in self._urls:
                response = await self._client().post(url, content=json.dumps(request))
                if response.status_code != 404:
                    self._urls = [url]
                    break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = self._without_secrets(str(error) or type(error).__name__)
            message = f"No model answers at {self.address} ({cause})."
            return Failure(NO_ANSWER, message, timed_out=isinstance(error, httpx.ReadTimeout))
        self._may_be_restarting = True
        status, body = response.status_code, _json_of(response)
        match body:
            # Some endpoints refuse a malformed tool call themselves, and say what it was.
            case {"error": {"failed_generation": str(text)}}:
                message = f"<tool_call>{text}</tool_call>"
                choice = {"message": {"content": message}, "finish_reason": "tool_use_failed"}
                return {"choices": [choice]}
            case {"error": {"message": str(text)}} if found := _UNPARSED_REPLY.match(text):
                choice = {"message": {"content": found[1]}, "finish_reason": UNPARSED}
                return {"choices": [choice]}
            case {"error": {"message": "Context size has been exceeded."}}:
                return Failure(503, f"{self.address} {_SHARED_CONTEXT}")
            case {"error": {"code": "insufficient_quota"}}:  # OpenAI's 429 that no wait mends
                status = 402
            case {"error": {"code": int(code)}} if response.is_success and 400 <= code < 600:
                status = code
            case {"choices": [{"finish_reason": "abort" | "insufficient_system_resource"}, *_]}:
                status = 503  # as when the weights are updated
            case _ if response.is_success:
                with contextlib.suppress(ValueError):
                    read_completion(body, 0)
                    return body
        said = " ".join(self._without_secrets(response.text)[:500].split())
        message = f"{self.address} answered HTTP {response.status_code}: {said}"
        return Failure(status, message, _wait_s(response.headers.get("retry-after", "")))

    def _client(self) -> httpx.AsyncClient:
        if self._http is None:
            headers = {"Content-Type": "application/json"}
            headers |= {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}
            self._http = httpx.AsyncClient(
                headers=headers,
                timeout=httpx.Timeout(self._timeout_s, connect=10, pool=None),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                trust_env=not self._is_local,
            )
        return self._http

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def _shows_no_secret(record: logging.LogRecord) -> bool:
    """httpx logs each whole address, and trainers often show that level."""
    urls = (each for each in record.args or () if isinstance(each, httpx.URL))
    routes = (ROUTE, "/apply-template", "/tokenize")
    return not any(url.path.endswith(routes) and (url.query or url.userinfo) for url in urls)


logging.getLogger("httpx").addFilter(_shows_no_secret)


def storable_json(value: object, *, allow_nan: bool = True) -> bytes:
    """With `?` for half a surrogate pair, which a model can emit and nothing can store."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=allow_nan)
    return encodable(text, escape=False).encode()


def _json_of(response: httpx.Response) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(storable_json(json.loads(response.content.decode(errors="replace"))))
    return None


def _wait_s(retry_after: str) -> float | None:
    """The header has seconds or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0.0, mktime_tz(date) - time.time() if date else float(retry_after))
    return None
