"""Keeps a client waiting for a slow reply. Its timeout measures silence, and not the whole wait."""

import asyncio
from collections.abc import Awaitable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from envserver.server.messages import unless_client_leaves
from envserver.server.refusals import refusal_for

# verl gives up after a silence of 10 s more than its time limits.
QUIET_S, EVERY_S = 5, 2
# The second header keeps nginx from holding the spaces back.
_HEADERS = [(b"content-type", b"application/json"), (b"x-accel-buffering", b"no")]


class WithHeartbeats(Response):
    """Sends the JSON response that `work` gives, after the request's body has been read.

    If that is slow, the status is 200 whatever comes of it, and spaces go before the JSON.
    """

    def __init__(self, work: Awaitable[Response]) -> None:
        super().__init__()
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        working = asyncio.create_task(self._response(Request(scope, receive)))
        try:
            if (await asyncio.wait([working], timeout=QUIET_S))[0]:
                await working.result()(scope, receive, send)
                return
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            while not working.done():
                await send({"type": "http.response.body", "body": b" ", "more_body": True})
                await asyncio.wait([working], timeout=EVERY_S)
            await send({"type": "http.response.body", "body": working.result().body})
        finally:
            working.cancel()

    async def _response(self, request: Request) -> Response:
        try:
            return await unless_client_leaves(request, self._work)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return refusal_for(error).as_response()
