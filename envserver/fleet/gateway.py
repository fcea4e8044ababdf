"""One address for many members. It keeps nothing that another gateway, or its successor, needs."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from envserver.episodes.limits import Limits
from envserver.fleet.queue import Queue
from envserver.fleet.requests import Forwarding, client_of
from envserver.fleet.roster import Roster
from envserver.fleet.routing import Router, with_retries
from envserver.fleet.sockets import proxy_websocket
from envserver.fleet.transport import Transport
from envserver.sandbox.limits import MIB
from envserver.server.access import AccessControl
from envserver.server.heartbeats import WithHeartbeats
from envserver.server.messages import parse_message, read_body, unless_client_leaves
from envserver.server.metrics import TOTALS, metrics_of
from envserver.server.refusals import RefusalError, refusal_for
from envserver.server.serving import READABLE_TIMES_THE_LIMIT, running
from envserver_protocol.fleet import MemberStatus, Placement, PlacementRequest

REFRESH_S = 0.25
REFRESH_WITH_A_QUEUE_S = 0.05

Source = Callable[[], Awaitable[Sequence[MemberStatus]]]
"""Gives the members that answer."""

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, transport: Transport, limits: Limits, members_token: str | None) -> None:
        self._members_token = members_token
        self._roster = Roster()
        self._queue = Queue(self._roster, limits.wait_s)
        self._router = Router(self._roster, self._queue, transport)
        self._limits = limits
        self._environments: Sequence[str] = ()
        self._own_routes: Sequence[str] = ()
        self._metrics = metrics_of(self._counts)

    def update(self, members: Sequence[MemberStatus]) -> None:
        self._roster.update(members)
        if members:
            self._environments, self._own_routes = members[0].environments, members[0].own_routes
        self._queue.advance()

    async def follow(self, source: Source) -> None:
        """While the source fails, the members stay as they were."""
        while True:
            await asyncio.sleep(REFRESH_WITH_A_QUEUE_S if self._queue else REFRESH_S)
            try:
                self.update(await source())
            except Exception as error:
                logger.warning("The list of servers is out of date. %s", error)
                await asyncio.sleep(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path"].split("/")[1] if "/" in scope["path"] else ""
        prefix = f"/{name}" if name in self._environments else ""
        route = scope["path"].removeprefix(prefix)
        if scope["type"] == "websocket":
            websocket = WebSocket(scope, receive, send)
            if route in ("/ws", "/mcp"):
                await proxy_websocket(self._router, websocket, prefix, route)
            else:
                await websocket.close()
            return
        try:
            response = await self._respond(Request(scope, receive), prefix, route)
        except ClientDisconnect:
            response = Response(status_code=400)
        except Exception as error:
            response = refusal_for(error).as_response()
        await response(scope, receive, send)

    async def _respond(self, request: Request, prefix: str, route: str) -> Response:
        body = await read_body(request, self._limits.message_mb)
        match request.method, route.split("/")[1:]:
            case "GET", ["health"]:
                is_up = bool(self._roster.members)
                status = "healthy" if is_up else "starting"
                return JSONResponse({"status": status}, 200 if is_up else 503)
            case "GET", ["stats"]:
                return JSONResponse({n: v for n, v in self._counts().items() if n not in TOTALS})
            case "GET", ["metrics"]:
                return self._metrics()
            case "POST", ["place"]:
                return await self._place(request, prefix, body)
            case "GET", ["place", member_id]:
                return JSONResponse({"present": member_id in self._roster.members})
            case "POST", ["supersede"]:
                return await self._supersede(body)
            case _, ["member", *_]:
                raise RefusalError("FORBIDDEN", 403, "This route is for gateways.")
        forwarding = Forwarding(self._router, request, prefix, body).response()
        is_own = request.scope["path"] in self._own_routes
        return WithHeartbeats(forwarding) if is_own else await forwarding

    async def _place(self, request: Request, prefix: str, body: bytes) -> Response:
        fields = parse_message(body or b"{}", self._limits.message_mb)
        wanted = PlacementRequest.model_validate(fields)
        placing = with_retries(lambda: self._router.place(prefix, wanted, client_of(request)))
        status = (await unless_client_leaves(request, placing)).status
        placement = Placement(member=status.id, url=status.url + prefix, token=self._members_token)
        return JSONResponse(placement.model_dump())

    async def _supersede(self, body: bytes) -> Response:
        """Each data folder has its own list of a run's episodes."""
        transport, members = self._router.transport, self._roster.one_for_each_folder()
        asking = (transport.request(member, "POST", "/supersede", body) for member in members)
        marked = [answer.value()["superseded"] for answer in await asyncio.gather(*asking)]
        return JSONResponse({"superseded": sum(marked)})

    def _counts(self) -> dict[str, Any]:
        counts = _summed(member.status.counts for member in self._roster.members.values())
        counts["queued"] = counts.get("queued", 0) + len(self._queue)
        return counts | {"servers": len(self._roster.members)}


def _summed(all_counts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for counts in all_counts:
        for name, count in counts.items():
            if isinstance(count, dict):
                total[name] = _summed([total.get(name, {}), count])
            else:
                total[name] = count if isinstance(count, str) else total.get(name, 0) + count
    return total


@contextlib.asynccontextmanager
async def serving_gateway(
    source: Source,
    listener: socket.socket,
    token: str | None,
    limits: Limits,
    members_token: str | None = None,
) -> AsyncIterator[None]:
    """Its members ask for `members_token`, or else for the same token as it does."""
    async with contextlib.aclosing(Transport(members_token or token)) as transport:
        gateway = Gateway(transport, limits, members_token)
        gateway.update(await source())
        following = asyncio.create_task(gateway.follow(source))
        most_bytes = limits.message_mb * MIB * READABLE_TIMES_THE_LIMIT
        app = AccessControl(gateway, token)
        try:
            async with running(app, listener, ws_max_size=most_bytes):
                yield
        finally:
            following.cancel()
