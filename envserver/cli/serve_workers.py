"""`envserver serve --workers N`, on the side of the gateway and on that of each worker."""

import asyncio
import secrets
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from envserver.episodes.host.open_files import allow_many_open_files
from envserver.episodes.limits import Limits
from envserver_protocol.errors import EnvserverError


async def serve_through_workers(
    count: int,
    listener: socket.socket,
    token: str | None,
    limits: Limits,
    announce: Callable[[dict[str, Any]], None],
) -> None:
    """Each worker is given this command's own arguments, and its share of the slots."""
    from envserver.fleet.gateway import serving_gateway
    from envserver.fleet.workers import run_workers
    from envserver.server.serving import url_of

    if count > limits.max_episodes:
        raise EnvserverError(f"{count} workers need a --max-episodes of at least {count}.")
    allow_many_open_files()
    shares = [(limits.max_episodes + number) // count for number in range(count)]
    arguments = [[*_without_token(sys.argv[2:]), f"--max-episodes={share}"] for share in shares]
    # The gateway hides its callers from the workers, so those always ask for a token.
    workers_token = token or secrets.token_urlsafe(24)
    async with (
        run_workers(arguments, "127.0.0.1", workers_token) as workers,
        serving_gateway(workers.poll, listener, token, limits, None if token else workers_token),
    ):
        announce(workers.announcement | {"url": url_of(listener)})
        try:
            await asyncio.Event().wait()
        finally:
            await workers.stop()  # first, or the gateway would wait for their running steps


def _without_token(arguments: Sequence[str]) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--token":
            next(remaining)
        elif not argument.startswith("--token="):
            yield argument


async def until_input_ends() -> None:
    """A worker's supervisor holds the other end, which closes however that ends."""
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    await reader.read()
