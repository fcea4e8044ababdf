"""`envserver serve --workers N`, on the side of the gateway and on that of each worker."""

import asyncio
import math
import socket
import sys
from collections.abc import Callable
from typing import Any

from envserver.episodes.limits import Limits
from envserver.episodes.open_files import allow_many_open_files


async def serve_through_workers(
    count: int,
    listener: socket.socket,
    token: str | None,
    limits: Limits,
    announce: Callable[[dict[str, Any]], None],
) -> None:
    """Each worker is given this command's own arguments, and its share of the places."""
    from envserver.fleet.gateway import serving_gateway
    from envserver.fleet.workers import run_workers
    from envserver.server.serving import url_of

    allow_many_open_files()
    arguments = [*sys.argv[2:], f"--max-episodes={math.ceil(limits.max_episodes / count)}"]
    async with (
        run_workers(arguments, count, "127.0.0.1", token) as workers,
        serving_gateway(workers.poll, listener, token, limits),
    ):
        announce(workers.announcement | {"url": url_of(listener)})
        try:
            await asyncio.Event().wait()
        finally:
            await workers.stop()  # first, or the gateway would wait for their running steps


async def until_input_ends() -> None:
    """A worker's supervisor holds the other end, which closes however that ends."""
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    await reader.read()
