"""Listens, serves, and stops without leaving anything behind."""

import asyncio
import contextlib
import errno
import functools
import re
import secrets
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

import uvicorn
from starlette.responses import RedirectResponse
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.sessions.admission import ADMIT_ALL
from envserver.sandbox.limits import MIB
from envserver.server.access import IS_OWNERS, AccessControl
from envserver.server.app import EnvironmentRouter
from envserver.server.header_limit import BoundedHttp
from envserver.server.peers import is_owners, kernel_knows_owners
from envserver.server.proxies import space_hosts
from envserver.server.public import Quotas
from envserver.server.space_privacy import watch_privacy
from envserver.server.viewer import PATH, Viewer
from envserver_protocol.addresses import is_loopback
from envserver_protocol.errors import EnvserverError

BACKLOG = 4096
# A frame that is too large must still be read to be refused without closing the connection.
READABLE_TIMES_THE_LIMIT = 4
STOP_WITHIN_S = 10
STOPPED = "The server stopped."


def listen(
    host: str, port: int, token: str | None = None, *, public: bool = False
) -> socket.socket:
    """Port 0 takes a free one."""
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise EnvserverError("--token must be printable ASCII with no spaces, and not empty.")
    if token is None and not public and not is_loopback(host):
        raise EnvserverError(
            f"Listening on {host} needs --token, or --public: whoever reaches the server can run "
            "commands."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
        # Connections inherit it. Only uvloop sets it itself; without it a reply waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise EnvserverError(f"Port {port} is in use. Choose another with --port.") from error
        raise EnvserverError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Connections inherit this. A blocked client's kernel answers, and a vanished machine does not.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


def token_if_needed(listener: socket.socket) -> str | None:
    """For a server that was given none: a new one, where it could not tell its user from others."""
    return None if kernel_knows_owners(listener) else secrets.token_urlsafe(24)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def serving(
    manager: EpisodeManager,
    environments: Sequence[LoadedEnvironment],
    listener: socket.socket,
    token: str | None = None,
    *,
    public: bool = False,
) -> AsyncIterator[EnvironmentRouter]:
    """Serve each under its name, and the first also at the root. On leaving, all sessions end."""
    quotas = Quotas(manager) if public else None
    router = EnvironmentRouter(manager, quotas or ADMIT_ALL)
    names = [loaded.name for loaded in environments]
    for loaded in environments:
        root = [""] if loaded is environments[0] else []
        router.offer(loaded, [f"/{loaded.name}", *root], names)
    viewer = Viewer(manager.data, None, manager.stats, is_closed=public and token is None)
    router.routes.insert(0, viewer.mount())
    app = AccessControl(quotas.around(router) if quotas else router, token, public=public)
    most_bytes = manager.limits.message_mb * MIB * READABLE_TIMES_THE_LIMIT
    with contextlib.ExitStack() as stack:
        if quotas and (hosts := space_hosts()):
            stack.callback(asyncio.create_task(watch_privacy(hosts[0], quotas.set_private)).cancel)
        stack.callback(viewer.close)
        stack.callback(router.end_sessions, STOPPED)
        async with running(app, listener, ws_max_size=most_bytes):
            try:
                yield router
            finally:
                # This interrupts running tools, whose requests uvicorn would wait for.
                router.end_sessions(STOPPED)


@contextlib.asynccontextmanager
async def serving_viewer(
    data: Path, lake: str | None, listener: socket.socket, token: str | None
) -> AsyncIterator[None]:
    with contextlib.closing(Viewer(data, lake)) as viewer:
        pages = Router([viewer.mount(), Route("/", RedirectResponse(f".{PATH}/"))])
        async with running(AccessControl(pages, token), listener):
            yield


@contextlib.asynccontextmanager
async def running(app: ASGIApp, listener: socket.socket, **options: Any) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        backlog=BACKLOG,
        # The access log would show each session_id that is given in a query.
        access_log=False,
        log_config=None,
        log_level="warning",
        proxy_headers=False,
        http=_Http,
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        # A trainer that is busy for minutes answers no ping, and must keep its episode.
        ws_ping_interval=None,
        # Longer than clients keep a connection, or a step could be sent just as it closes.
        timeout_keep_alive=600,
        timeout_graceful_shutdown=STOP_WITHIN_S,
        **options,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started and not task.done():
            await asyncio.sleep(0.002)
        if task.done():
            task.result()
        yield
    finally:
        server.should_exit = True
        await task


class _Http(BoundedHttp):
    def connection_made(self, transport: Any) -> None:
        """The kernel is asked at most once a connection, and a WebSocket inherits the answer."""
        super().connection_made(transport)
        ask = functools.cache(
            lambda: bool(self.client and self.server and is_owners(self.client, self.server))
        )
        self.app_state = {**self.app_state, IS_OWNERS: ask}


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise SIGTERM again on its way out, before the sandboxes are removed."""
        yield
