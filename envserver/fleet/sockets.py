"""Proxies a WebSocket, either through a `Relay` or straight to one member."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from starlette.websockets import WebSocket, WebSocketDisconnect

from envserver.fleet.relay import Relay
from envserver.fleet.requests import client_of, target_of
from envserver.fleet.roster import Member, MemberLostError
from envserver.fleet.routing import Router, with_retries
from envserver.server.connections import Frame, Inbox
from envserver.server.websocket import refusal_frame
from envserver_protocol.addresses import GATEWAY_HEADER
from envserver_protocol.errors import EnvserverError
from envserver_protocol.fleet import PlacementRequest

HEADERS = [(b"envserver", b"1"), (GATEWAY_HEADER.encode(), b"1")]


async def proxy_websocket(router: Router, websocket: WebSocket, prefix: str, route: str) -> None:
    await websocket.accept(headers=HEADERS)
    if route == "/ws" and not websocket.query_params.keys() & {"member", "session_id"}:
        relay = Relay(router, prefix, client_of(websocket))

        async def answer(frame: Frame) -> str | None:
            try:
                return await relay.answer(frame)
            except Exception as error:
                return refusal_frame(error)

        try:
            await _converse(websocket, answer)
        finally:
            await relay.close()
    else:
        await _pipe(router, websocket, prefix)


async def _pipe(router: Router, websocket: WebSocket, prefix: str) -> None:
    """To one member, and for as long as that lives."""
    try:
        member = await _member_for(router, websocket, prefix)
        socket = await router.transport.connect(member, target_of(websocket))
    except EnvserverError as error:
        with contextlib.suppress(WebSocketDisconnect):
            await websocket.send_text(refusal_frame(error))
            await websocket.close()
        return

    async def answer(frame: Frame) -> str | None:
        with contextlib.suppress(MemberLostError):
            return await router.transport.exchange(member, socket, frame)
        return None

    try:
        await _converse(websocket, answer)
    finally:
        await socket.close()


async def _member_for(router: Router, websocket: WebSocket, prefix: str) -> Member:
    query = websocket.query_params
    if session_id := query.get("session_id"):
        holder = router.issuer_of("session", session_id)
        holder = holder or await router.search(prefix, "session", session_id[:255])
        return holder or router.roster.any_member()
    if "member" not in query:
        return await with_retries(
            lambda: router.place(prefix, PlacementRequest(), client_of(websocket))
        )
    if query["member"] not in router.roster.members:
        raise MemberLostError
    return router.roster.members[query["member"]]


async def _converse(websocket: WebSocket, answer: Callable[[Frame], Awaitable[str | None]]) -> None:
    """A client that leaves is not waited for, in the queue or in a step."""
    inbox = Inbox()

    async def answer_all() -> None:
        with contextlib.suppress(WebSocketDisconnect):
            while (frame := await inbox.take()) is not None:
                if (reply := await answer(frame)) is None:
                    await websocket.close()
                    return
                await websocket.send_text(reply)

    answering = asyncio.create_task(answer_all())
    listening = asyncio.create_task(inbox.listen(websocket, answering.cancel))
    try:
        await asyncio.wait([answering])
    finally:
        answering.cancel()
        listening.cancel()
