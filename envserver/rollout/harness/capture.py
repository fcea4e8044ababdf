"""Records one episode's model calls, with OpenEnv's capture application. It has no socket."""

import asyncio
import re
import secrets
from collections.abc import Mapping

import httpx
from openenv.core.harness.capture.server import create_app

from envserver.llm.completions import read_completion
from envserver.llm.endpoint import Endpoint
from envserver.rollout.harness.conversation import (
    answering_call,
    reply_of,
    with_sampled_tool_calls,
)
from envserver.rollout.harness.recording import Recording, recording_of
from envserver.rollout.harness.requests import storable
from envserver.rollout.harness.upstream import Upstream
from envserver_protocol.errors import EnvserverError

# Never its routes that manage sessions, which can name another upstream.
_MODEL_ROUTE = re.compile(r"(/v1)?/(chat/completions|responses|messages(/count_tokens)?)")
_PASSED_HEADERS = ("content-type", "anthropic-version")


class Capture:
    def __init__(
        self, endpoint: Endpoint, model: str, sampling: Mapping[str, object], most_calls: int
    ) -> None:
        self.is_over = asyncio.Event()
        """Set when no further call can be answered."""
        self._upstream = Upstream(endpoint, sampling)
        self._app = create_app(model=model, admin_key=secrets.token_hex(), max_output_tokens=None)
        self._app.state.upstreams = _OneUpstream(self._upstream)
        self._session = self._app.state.registry.create(max_model_calls=most_calls)

    @property
    def failure(self) -> EnvserverError | None:
        return self._upstream.failure

    @property
    def calls_in_text(self) -> int:
        return self._upstream.calls_in_text

    @property
    def calls(self) -> int:
        return len(self._upstream.answered)

    @property
    def limit_reached(self) -> str | None:
        if not self._session.budget_stop_count:
            return None
        if self._session.over_budget:
            return f"The limit of {self._session.max_model_calls} model calls was reached (steps)."
        return "The model's context is full."

    async def answer(self, request: httpx.Request) -> httpx.Response:
        """A stream comes whole, since the engine is asked for a whole reply."""
        if request.method != "POST" or not _MODEL_ROUTE.fullmatch(request.url.path):
            return _refusal(404, "Only a model can be called here.")
        headers = {
            name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers
        }
        headers["authorization"] = f"Bearer {self._session.session_id}"
        address = f"http://capture/v1{request.url.path.removeprefix('/v1')}"
        try:
            inner = httpx.Request(
                "POST", address, headers=headers, content=storable(request.content)
            )
            response = await httpx.ASGITransport(self._app).handle_async_request(inner)
            await response.aread()
        except Exception as error:  # its translators assume a well-formed request
            return _refusal(400, f"The request cannot be read ({type(error).__name__}).")
        if self.failure or self.limit_reached:
            self.is_over.set()
        return response

    async def check_endpoint(self) -> None:
        """For when the harness has ended. It may have given up on an endpoint that is down."""
        await self._upstream.check_if_unanswered()

    def last_message(self, since: int) -> str:
        """The agent's last reply, if that is plain text and came after `since` calls."""
        last = answering_call(with_sampled_tool_calls(self._session.graph.nodes()), since)
        if last is None:
            return ""
        completion = read_completion({"choices": [{"message": reply_of(last)}]}, 0)
        return "" if completion.tool_calls else completion.text

    def recording(self) -> Recording:
        """For when no more calls come. It blocks, for seconds after a long episode."""
        return recording_of(self._session, self._upstream.answered)


class _OneUpstream:
    """In place of its pool, which would probe the endpoint and keep a client of its own."""

    def __init__(self, upstream: Upstream) -> None:
        self.default = upstream, "tokens"


def _refusal(status: int, message: str) -> httpx.Response:
    return httpx.Response(status, json={"error": {"message": message}})
