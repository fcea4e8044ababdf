"""The viewer's routes."""

import asyncio
import functools
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from envserver.server.pages import HEADERS, Templates, static_files
from envserver.server.viewer import formats
from envserver_protocol.errors import EnvserverError

if TYPE_CHECKING:
    from envserver.server.viewer.contents import Contents

PATH = "/web/lake"
PAGES = ("runs", "comparison", "episodes", "episode", "compare", "failures", "findings", "live")
STATIC = static_files(Path(__file__).parent)
CLOSED = "The viewer shows graders' output, so a public server offers it only with --token."
_IMAGE = re.compile(r"([0-9a-f]{64})\.(png|jpeg)")

Stats = Callable[[], Mapping[str, object]]
_templates = Templates("envserver.server.viewer", **formats.FILTERS)


class Viewer:
    def __init__(
        self, data: Path, lake: str | None, stats: Stats | None = None, *, is_closed: bool = False
    ) -> None:
        self._data = data
        self._lake = lake
        self._stats = stats
        self._is_closed = is_closed
        self._contents: Contents | None = None
        self._opening = threading.Lock()

    def mount(self) -> Mount:
        return Mount(PATH, routes=[Route("/{name:path}", self._answer)])

    def close(self) -> None:
        if self._contents is not None:
            self._contents.lake.close()

    async def _answer(self, request: Request) -> Response:
        name = request.path_params["name"] or PAGES[0]
        if self._is_closed:
            return PlainTextResponse(CLOSED, 403)
        if name in STATIC:
            return FileResponse(STATIC[name], headers=HEADERS)
        if name not in PAGES and not _IMAGE.fullmatch(name):
            return PlainTextResponse("The viewer has no such page.", 404)
        stats = self._stats and self._stats()  # here, since it belongs to the event loop
        query = {key: value for key, value in request.query_params.items() if value}
        return await asyncio.to_thread(self._draw, name, query, stats)

    def _draw(
        self, name: str, query: dict[str, str], stats: Mapping[str, object] | None
    ) -> Response:
        page = functools.partial(_templates.render, page=name, query=query, stats=stats)
        try:
            contents = self._opened()
            if image := _IMAGE.fullmatch(name):
                return Response(contents.blob(image[1]), 200, HEADERS, f"image/{image[2]}")
            values = getattr(contents, name)(query)
            html, status = page(f"{name}.html", warnings=contents.lake.warnings, **values), 200
        except EnvserverError as error:
            html, status = page("problem.html", warnings=[], problem=str(error)), 400
        return HTMLResponse(html, status, HEADERS)

    def _opened(self) -> "Contents":
        """On the first visit, so that a server that has none does without DuckDB."""
        from envserver.server.viewer.contents import Contents

        with self._opening:
            self._contents = self._contents or Contents(self._data, self._lake)
            return self._contents
