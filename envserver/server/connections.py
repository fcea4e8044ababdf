"""The life of a WebSocket: one session, one reply to each frame, and prompt notice of its end."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from fastapi import WebSocket, WebSocketDisconnect

from envserver.episodes.errors import UnknownSessionError
from envserver.episodes.session import Session
from envserver.episodes.sessions import Sessions

Frame = str | bytes
Answer = Callable[[Session, Frame], Awaitable[str | None]]
"""Gives the reply, or None to hang up. It raises nothing."""


async def converse(
    websocket: WebSocket, sessions: Sessions, answer: Answer, refuse: Callable[[Exception], str]
) -> None:
    """The session ends with the socket, unless the client attached to one by its id."""
    await websocket.accept()
    attached = websocket.query_params.get("session_id")
    session_id = attached or sessions.create()

    def leave() -> None:
        if not attached:
            sessions.close(session_id, "The connection closed.")

    frames: asyncio.Queue[Frame | None] = asyncio.Queue(maxsize=2)
    listening = asyncio.create_task(_listen(websocket, frames, leave))
    try:
        with contextlib.suppress(WebSocketDisconnect):
            try:
                with sessions.hold(session_id) as session:
                    while (frame := await frames.get()) is not None:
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


async def _listen(
    websocket: WebSocket, frames: asyncio.Queue[Frame | None], on_disconnect: Callable[[], None]
) -> None:
    """Reads while a step runs, so that a client's death does not wait for its command."""
    while (event := await websocket.receive())["type"] == "websocket.receive":
        await frames.put(event["text"] if event.get("text") is not None else event["bytes"])
    on_disconnect()
    while not frames.empty():
        frames.get_nowait()
    frames.put_nowait(None)
