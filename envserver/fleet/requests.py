"""Forwards an HTTP request to the member that has its episode."""

import contextlib
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from envserver.episodes.errors import UnavailableError
from envserver.fleet.roster import Member, MemberLostError
from envserver.fleet.routing import Router, with_retries
from envserver.fleet.transport import Answer, NotReachedError
from envserver.server.messages import unless_client_leaves
from envserver.server.refusals import RefusalError
from envserver.server.standard_mcp import SESSION_HEADER
from envserver.server.stateless_mcp import METHOD_HEADER, NAME_HEADER, VERSION_HEADER
from envserver_protocol.fleet import PlacementRequest, SecretKind

MCP_HEADERS = (SESSION_HEADER, VERSION_HEADER, METHOD_HEADER, NAME_HEADER)
PASSED_ON = ("content-type", "accept", *MCP_HEADERS, "range", "if-none-match")
NOT_PASSED_BACK = ("content-length", "transfer-encoding", "connection", "date", "server")
STARTING_METHODS = ("initialize", "openenv/session/create", "tools/call")


def client_of(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


def target_of(connection: HTTPConnection) -> str:
    query = connection.scope["query_string"]
    return bytes(connection.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")


class Forwarding:
    """One request."""

    def __init__(self, router: Router, request: Request, prefix: str, body: bytes) -> None:
        self._router = router
        self._request = request
        self._prefix = prefix
        self._route = request.scope["path"].removeprefix(prefix)
        self._body = body
        self._fields: dict[str, Any] = {}
        with contextlib.suppress(ValueError):  # a member says what is wrong with it
            self._fields = _object(from_json(body))
        self._secret = self._find_secret()
        self._tries = 0
        self._can_follow = True
        """A WebSocket's session stays behind when its episode moves."""

    async def response(self) -> Response:
        forwarding = with_retries(self._attempt)
        # A member ends an episode whose first reset nobody waits for.
        starts = self._secret is None and self._starts_an_episode
        answer = await (unless_client_leaves(self._request, forwarding) if starts else forwarding)
        given = {name.lower(): value for name, value in answer.headers.items()}
        headers = {name: value for name, value in given.items() if name not in NOT_PASSED_BACK}
        if member_url := self._url_in(headers.get("location", "")):
            headers["location"] = headers["location"].removeprefix(member_url)
        return Response(answer.body, answer.status, headers)

    async def _attempt(self) -> Answer:
        self._tries += 1
        request, member = self._request, await self._member()
        headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
        try:
            answer = await self._router.transport.request(
                member, request.method, target_of(request), self._body, headers
            )
        except MemberLostError as error:
            if isinstance(error, NotReachedError) or self._can_be_sent_twice:
                raise
            message = "The episode's node was lost during the call, which may have run. See /state."
            raise RefusalError("UNAVAILABLE", 503, message) from error
        refusal = from_json(answer.body) if answer.status == 503 else {}
        if refusal.get("code") == "UNAVAILABLE" and self._can_follow:
            raise UnavailableError(refusal["message"])
        return answer

    async def _member(self) -> Member:
        router = self._router
        if self._secret is not None:
            issuer = router.issuer_of(*self._secret)
            if issuer is not None and self._tries == 1:
                return issuer
            found = await router.search(self._prefix, *self._secret)
            self._can_follow = found is not None
            return found or issuer or router.roster.any_member()
        if self._starts_an_episode:
            with contextlib.suppress(ValidationError):
                wanted = PlacementRequest.for_reset({**self._request.query_params, **self._fields})
                return await router.place(self._prefix, wanted, client_of(self._request))
        return router.roster.any_member()

    def _find_secret(self) -> tuple[SecretKind, str] | None:
        if self._route.startswith("/mcp/"):
            return "shared", self._route.removeprefix("/mcp/")[:255]
        session_id = (
            self._request.headers.get(SESSION_HEADER)
            or self._fields.get("session_id")
            or _object(self._fields.get("params")).get("session_id")
            or self._request.query_params.get("session_id")
        )
        return ("session", session_id[:255]) if isinstance(session_id, str) and session_id else None

    @property
    def _starts_an_episode(self) -> bool:
        is_mcp_start = self._route == "/mcp" and self._fields.get("method") in STARTING_METHODS
        return self._request.method == "POST" and (self._route == "/reset" or is_mcp_start)

    @property
    def _can_be_sent_twice(self) -> bool:
        """Anything can, but a step that has no number."""
        if self._route == "/step":
            action = _object(self._fields.get("action"))
            is_step = "tool_name" in action or action.get("type") == "message"
            return not is_step or "step" in _object(action.get("metadata"))
        return self._route != "/web/step" and self._fields.get("method") != "tools/call"

    def _url_in(self, location: str) -> str | None:
        urls = (
            (each.status.url for each in self._router.roster.members.values()) if location else ()
        )
        return next((url for url in urls if location.startswith(f"{url}/")), None)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
