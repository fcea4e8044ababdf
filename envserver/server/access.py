"""Keeps web pages out. Any page can send requests to loopback, and ours run commands."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from envserver.server.refusals import RefusalError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class RefuseForeignPages:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = _objection(Headers(scope=scope))
        app = RefusalError("FORBIDDEN", 403, objection).as_response() if objection else self._app
        await app(scope, receive, send)


def _objection(headers: Headers) -> str | None:
    host = headers.get("host", "")
    # A page whose own name was made to resolve to loopback still sends that name.
    if not is_loopback(_without_port(host)):
        return f"The Host {host!r:.100} is refused. Use localhost or 127.0.0.1."
    origin = headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        return f"The Origin {origin!r:.100} is refused: only the server's own pages may call it."
    return None


def _without_port(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
