"""Renders the sites' templates, and serves what they link to."""

import functools
import importlib.resources
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from envserver_browser.site import Site, route

T = TypeVar("T")
HEADERS = {
    # Whatever a model types stays text, even if a template were to forget to escape it.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'",
    # As on real sites, `back` shows the page as it was and sends no form again.
    "Cache-Control": "no-cache",
}
ASSETS = {"site.css": "text/css", "site.js": "text/javascript"}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)


def money(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def cents_in(text: str) -> int:
    return round(float(text.lstrip("$").replace(",", "")) * 100)


_templates.filters["money"] = money


@dataclass(frozen=True)
class Paged(Generic[T]):
    """The stretch of a list that a request asks for."""

    everything: Sequence[T]
    request: Request
    size: int

    @property
    def last(self) -> int:
        return max(math.ceil(len(self.everything) / self.size), 1)

    @property
    def number(self) -> int:
        return min(page_number(self.request), self.last)

    @property
    def items(self) -> Sequence[T]:
        return self.everything[(self.number - 1) * self.size : self.number * self.size]


def page_number(request: Request) -> int:
    asked = request.query_params.get("page", "")
    return max(int(asked), 1) if asked.isdecimal() and len(asked) < 7 else 1


class TemplatedSite(Site):
    layout: str

    def render(self, template: str, status: int = 200, **values: object) -> Response:
        html = _templates.get_template(template).render(site=self, **values)
        return HTMLResponse(html, status, HEADERS)

    def missing(self) -> Response:
        return self.render("missing.html", 404)

    @route("GET", "/static/{name}")
    async def asset(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in ASSETS:
            return self.missing()
        return Response(_asset(name), 200, {"Cache-Control": "max-age=86400"}, ASSETS[name])


@functools.cache
def _asset(name: str) -> bytes:
    return (importlib.resources.files(__package__) / "static" / name).read_bytes()
