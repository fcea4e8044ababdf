"""The life of a WebSocket: one session, one reply to each frame, and prompt notice of its end."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from fastapi import WebSocket, WebSocketDisconnect

from envserver.episodes.errors import UnknownSessionError
from envserver.episodes.sessions.registry import Sessions
from envserver.episodes.sessions.session import Session
from envserver_protocol.addresses import MEMBER_HEADER

MAX_FRAMES_AHEAD = 1024
MAX_SIZE_AHEAD = 16 * 1024 * 1024

Frame = str | bytes
Answer = Callable[[Session, Frame], Awaitable[str | None]]
"""Gives the reply, or None to hang up. It raises nothing."""


async def converse(
    websocket: WebSocket, sessions: Sessions, answer: Answer, refuse: Callable[[Exception], str]
) -> None:
    """The session ends with the socket, unless the client attached to one by its id.

    An episode with a resume key outlives its session.
    """
    # By this header our clients know that they may number their steps and resume.
    headers = [(b"envserver", b"1")]
    if member := sessions.manager.member:
        headers.append((MEMBER_HEADER.encode(), member.id.encode()))
    await websocket.accept(headers=headers)
    attached = websocket.query_params.get("session_id")
    session_id = attached or sessions.create(durable=False)

    def leave() -> None:
        if not attached:
            sessions.leave(session_id, "The connection closed.")

    inbox = Inbox()
    listening = asyncio.create_task(inbox.listen(websocket, leave))
    try:
        with contextlib.suppress(WebSocketDisconnect):
            try:
                with sessions.hold(session_id) as session:
                    while (frame := await inbox.take()) is not None:
                        reply = await answer(session, frame)
                        if reply is None or listening.done():
                            break
                        await websocket.send_text(reply)
            except UnknownSessionError as error:
                await websocket.send_text(refuse(error))
            if not listening.done():
                await websocket.close()
    finally:
        listening.cancel()
        leave()


class Inbox:
    """Reads ahead while a step runs, so that a client's death does not wait for its command."""

    def __init__(self) -> None:
        self._frames: asyncio.Queue[Frame | None] = asyncio.Queue(MAX_FRAMES_AHEAD)
        self._size = 0
        self._taken = asyncio.Event()

    async def take(self) -> Frame | None:
        """None once the client has gone."""
        frame = await self._frames.get()
        self._size -= len(frame or "")
        self._taken.set()
        return frame

    async def listen(self, websocket: WebSocket, on_disconnect: Callable[[], object]) -> None:
        while (event := await websocket.receive())["type"] == "websocket.receive":
            frame = event["text"] if event.get("text") is not None else event["bytes"]
            self._size += len(frame)
            await self._frames.put(frame)
            while self._size > MAX_SIZE_AHEAD:
                self._taken.clear()
                await self._taken.wait()
        on_disconnect()
        while not self._frames.empty():
            self._frames.get_nowait()
        self._frames.put_nowait(None)
