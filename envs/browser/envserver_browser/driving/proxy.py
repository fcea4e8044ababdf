"""A browser's only way out: an HTTP proxy that knows one site, which runs in this process."""

import contextlib
import logging
from collections.abc import AsyncIterator

import httpx

from envserver import Sandbox
from envserver_browser.site import Site

logger = logging.getLogger(__name__)


class Proxy:
    def __init__(self, port: int) -> None:
        self.port = port
        self.site: Site | None = None
        """Until it is set, everything is refused."""

    @contextlib.asynccontextmanager
    async def listening_in(self, sandbox: Sandbox) -> AsyncIterator[None]:
        async with sandbox.serve_http(self.port, self._answer):
            try:
                yield
            finally:
                self.site = None

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        if self.site is None or not str(request.url).startswith(f"{self.site.origin}/"):
            return httpx.Response(403, text="This address is outside the task's site.")
        try:
            response = await httpx.ASGITransport(self.site).handle_async_request(request)
            await response.aread()
        except Exception:
            logger.exception("%s failed on %s.", self.site.origin, request.url.path)
            return httpx.Response(500, text="The site failed.")
        return response
