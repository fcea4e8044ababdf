"""Listens, serves, and stops without leaving anything behind."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator, Sequence

import uvicorn

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.runtime import Runtime
from envserver.episodes.sessions import Sessions
from envserver.errors import EnvserverError
from envserver.sandbox.limits import MIB
from envserver.server.access import is_loopback
from envserver.server.app import create_app

BACKLOG = 4096
# A frame that is too large must still be read to be refused without closing the connection.
READABLE_TIMES_THE_LIMIT = 4
STOP_WITHIN_S = 10


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    if not is_loopback(host):
        raise EnvserverError(
            f"Cannot listen on {host}: whoever reaches the server can run commands, so it listens "
            "on loopback only. From another machine, use an SSH tunnel."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise EnvserverError(f"Port {port} is in use. Choose another with --port.") from error
        raise EnvserverError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def serving(
    runtime: Runtime, environments: Sequence[LoadedEnvironment], listener: socket.socket
) -> AsyncIterator[None]:
    """Serve for the length of the block. On leaving, every session ends."""
    served = [Sessions(runtime, loaded) for loaded in environments]
    config = uvicorn.Config(
        create_app(served),
        lifespan="off",
        backlog=BACKLOG,
        proxy_headers=False,
        # The access log would show each session_id that is given in a query.
        access_log=False,
        log_config=None,
        log_level="warning",
        ws="websockets-sansio",
        ws_max_size=runtime.limits.message_mb * MIB * READABLE_TIMES_THE_LIMIT,
        ws_per_message_deflate=False,
        # A trainer that is busy for minutes answers no ping, and must keep its episode.
        ws_ping_interval=None,
        # Longer than clients keep a connection, or a step could be sent just as it closes.
        timeout_keep_alive=600,
        timeout_graceful_shutdown=STOP_WITHIN_S,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started and not running.done():
            await asyncio.sleep(0.002)
        if running.done():
            running.result()
        yield
    finally:
        server.should_exit = True
        _close_all(served)  # interrupts running tools, whose requests uvicorn would wait for
        await running
        _close_all(served)


def _close_all(served: Sequence[Sessions]) -> None:
    for sessions in served:
        sessions.close_all("The server stopped.")


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise SIGTERM again on its way out, before the sandboxes are removed."""
        yield
