"""Reads JSON from clients the same way on every route: bounded, and with clear refusals."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from envserver.sandbox.limits import MIB
from envserver.server.refusals import RefusalError

T = TypeVar("T")


def parse_message(message: str | bytes, limit_mb: int) -> Any:
    data = message.encode() if isinstance(message, str) else message
    if len(data) > limit_mb * MIB:
        raise _too_large(limit_mb)
    try:
        # Unlike `json`, it refuses lone surrogates and endless nesting, which nothing can store.
        return from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise RefusalError("INVALID_JSON", 422, f"The message is not JSON: {error}.") from error


async def read_body(request: Request, limit_mb: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_mb * MIB:
            raise _too_large(limit_mb)
    return bytes(body)


async def unless_client_leaves(request: Request, work: Awaitable[T]) -> T:
    """After its body has been read."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


class JsonRoute(APIRoute):
    """Takes any body for JSON, so that a plain `curl -d` works, and an empty one for `{}`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_then_handle(request: Request) -> Response:
            limit_mb = request.app.state.limits.message_mb
            body = (await read_body(request, limit_mb)).strip() or b"{}"
            return await handle(_ParsedRequest(request, body, parse_message(body, limit_mb)))

        return read_then_handle


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, parsed: object) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._raw = body
        self._parsed = parsed

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> object:
        return self._parsed


def _too_large(limit_mb: int) -> RefusalError:
    message = f"The message is over the limit of {limit_mb} MiB (message_mb)."
    return RefusalError("VALIDATION_ERROR", 413, message)
