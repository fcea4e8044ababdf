"""Who may call the server. Any web page can send requests to loopback, and ours run commands."""

import base64
import binascii
import re
import secrets
from typing import Any, cast
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from envserver.server.proxies import came_through_proxy, is_page_behind_proxy, trusted_proxies
from envserver.server.refusals import RefusalError
from envserver_protocol.addresses import is_loopback

_NEEDS_A_TOKEN = "To let others in, start the server with --token, and give them that token."
# The address of a shared episode is its own secret.
_OPEN_TO_ALL = re.compile(r"/health|(/[\w.-]+)?/mcp/[0-9a-f]{48}")

IS_OWNERS = "is_owners"
"""In a connection's state: a function that says whether the server's own user has made it."""


class AccessControl:
    """Without a token it admits only its own user and root, unless it is public."""

    def __init__(self, app: ASGIApp, token: str | None, *, public: bool = False) -> None:
        # Behind the checks, which must see the true peer and not whom a header names.
        self._app: Any = ProxyHeadersMiddleware(cast(Any, app), trusted_proxies())
        self._token = token
        self._is_for_owner = token is None and not public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        refusal = self._refuse_page(scope, headers) or self._refuse_caller(scope, headers)
        if refusal is None:
            await self._app(scope, receive, send)
            return
        response = refusal.as_response()
        is_page = scope["path"].endswith(("/", "/web")) or scope["path"].startswith("/web/lake")
        if refusal.status == 401 and is_page:
            # A browser then asks for it, as the password.
            response.headers["WWW-Authenticate"] = 'Basic realm="envserver"'
        await response(scope, receive, send)

    def _refuse_page(self, scope: Scope, headers: Headers) -> RefusalError | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # A page whose own name was made to resolve to loopback still sends that name.
        if self._is_for_owner and not is_loopback(_without_port(host)):
            return _forbidden(f"The Host {host!r:.100} is refused. Use localhost, or set --token.")
        if origin is None or origin.lower().partition("://")[2] == host.lower():
            return None
        is_trusted = (scope["client"] or [None])[0] in self._app.trusted_hosts
        if is_trusted and not self._is_for_owner and is_page_behind_proxy(headers):
            return None
        return _forbidden(
            f"The Origin {origin!r:.100} is refused: only the server's own pages may call. Behind "
            "a proxy, set --token, name the proxy in FORWARDED_ALLOW_IPS, and have it send "
            "X-Forwarded-Host."
        )

    def _refuse_caller(self, scope: Scope, headers: Headers) -> RefusalError | None:
        if _OPEN_TO_ALL.fullmatch(scope["path"]):
            return None
        if self._token and not secrets.compare_digest(_given(headers), self._token.encode()):
            message = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            return RefusalError("UNAUTHORIZED", 401, message)
        # By default nginx adds no header, but speaks HTTP/1.0.
        is_proxied = came_through_proxy(headers) or scope.get("http_version") == "1.0"
        if self._is_for_owner and is_proxied:
            return _forbidden(f"A proxy hides who is calling, so it is refused. {_NEEDS_A_TOKEN}")
        if self._is_for_owner and not scope["state"][IS_OWNERS]():
            return _forbidden(f"This server serves only the user who runs it. {_NEEDS_A_TOKEN}")
        return None


def _forbidden(message: str) -> RefusalError:
    return RefusalError("FORBIDDEN", 403, message)


def _given(headers: Headers) -> bytes:
    """A bearer token, or the password that a client took from its URL."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode() if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except (binascii.Error, ValueError):
        return b""


def _without_port(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
