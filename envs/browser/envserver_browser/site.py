"""What a browser needs of a site, and what grading does."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, urljoin, urlsplit

from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from envserver import Score, ToolError

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
_ALREADY_SAFE = "%/?#[]@!$&'()*+,;=:"


class NotFoundError(Exception):
    """The address names something that the site lacks."""


def route(method: str, path: str) -> Callable[[Endpoint], Endpoint]:
    """Marks a method that takes Starlette's request. Only a POST may change a record."""

    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint).setdefault("routes", []).append((method, path))
        return endpoint

    return mark


class Site(ABC):
    """An ASGI application that holds its own state, out of any page's reach."""

    origin: str
    start = "/"
    viewport = (1280, 720)

    def __init__(self) -> None:
        members = {name: m for base in type(self).__mro__[::-1] for name, m in vars(base).items()}
        routes = [
            Route(path, getattr(self, name), methods=[method])
            for name, member in members.items()
            for method, path in getattr(member, "routes", ())
        ]
        routes.sort(key=lambda each: each.path.startswith("/{"))  # or those would match first
        self._router = Router(routes, default=self._not_found)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._router(scope, receive, send)
        except NotFoundError:
            await self._not_found(scope, receive, send)

    @abstractmethod
    def grade(self, answer: str) -> Score: ...

    def missing(self) -> Response:
        return Response("There is no such page.", 404, media_type="text/plain")

    def owns(self, url: str) -> bool:
        return url.startswith(f"{self.origin}/")

    def refusal(self, url: str) -> str:
        return f"{url[:100]!r} is outside the task's site. Only {self.origin}/ can be opened."

    def resolve(self, url: str, base: str) -> str:
        """An address that begins with the origin, however Chromium parses. Raises ToolError."""
        host = urlsplit(self.origin).netloc
        given = re.sub(rf"^(?={re.escape(host)}(/|$))", "//", url.strip(), flags=re.IGNORECASE)
        try:
            parts = urlsplit(urljoin(base if self.owns(base) else self.origin, given))
        except ValueError as error:
            raise ToolError(self.refusal(url)) from error
        if parts.scheme not in ("http", "https") or parts.netloc.lower() not in (
            host,
            f"{host}:80",
        ):
            raise ToolError(self.refusal(url))
        rest = parts._replace(scheme="", netloc="", path=parts.path.lstrip("/")).geturl()
        return f"{self.origin}/{quote(rest, safe=_ALREADY_SAFE, errors='replace')}"

    async def _not_found(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.missing()(scope, receive, send)
