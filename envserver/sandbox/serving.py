"""Answers HTTP on a port of a sandbox's loopback, from this process. The host opens no socket."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

import h11

from envserver.sandbox.streams import Listener, Stream

if TYPE_CHECKING:
    import httpx

# Chromium opens up to 32 to a proxy.
MAX_CONNECTIONS = 64

Answer = Callable[["httpx.Request"], Awaitable["httpx.Response"]]
"""Gives a response that has been read."""


@contextlib.asynccontextmanager
async def serving_http(
    listener: Listener, answer: Answer, max_body_bytes: int
) -> AsyncIterator[None]:
    connections: set[asyncio.Task[None]] = set()

    async def accept() -> None:
        with contextlib.suppress(Exception):  # the sandbox has gone
            while True:
                stream = await listener.accept()
                if len(connections) >= MAX_CONNECTIONS:
                    stream.close()
                    continue
                connection = asyncio.create_task(_serve_connection(stream, answer, max_body_bytes))
                connections.add(connection)
                connection.add_done_callback(connections.discard)

    accepting = asyncio.create_task(accept())
    try:
        yield
    finally:
        for task in (accepting, *connections):
            task.cancel()
        listener.close()


async def _serve_connection(stream: Stream, answer: Answer, max_body_bytes: int) -> None:
    import httpx

    http = h11.Connection(h11.SERVER)
    with contextlib.closing(stream), contextlib.suppress(Exception):  # closed, or not HTTP
        while received := await _receive(http, stream, max_body_bytes):
            head, body = received
            method, address = head.method.decode(), head.target.decode()
            request = httpx.Request(method, address, headers=head.headers, content=body)
            await stream.write(_encoded(http, await answer(request), head))
            http.start_next_cycle()


async def _receive(
    http: h11.Connection, stream: Stream, max_body_bytes: int
) -> tuple[h11.Request, bytes] | None:
    head, body = None, bytearray()
    while len(body) <= max_body_bytes:
        match event := http.next_event():
            case h11.NEED_DATA:
                http.receive_data(await stream.read())
            case h11.Request():
                head = event
            case h11.Data():
                body += event.data
            case h11.EndOfMessage() if head is not None:
                return head, bytes(body)
            case _:
                break
    return None


def _encoded(http: h11.Connection, response: "httpx.Response", asked: h11.Request) -> bytes:
    events: list[h11.Event] = [
        h11.Response(status_code=response.status_code, headers=response.headers.raw)
    ]
    if response.content and asked.method != b"HEAD":
        events.append(h11.Data(response.content))
    return b"".join(http.send(event) or b"" for event in (*events, h11.EndOfMessage()))
