"""`/ws`: reset, step and state over one connection."""

from typing import Any

from fastapi import APIRouter, WebSocket
from pydantic import TypeAdapter
from pydantic_core import to_json

from envserver.episodes.sessions.registry import Sessions
from envserver.episodes.sessions.session import Session
from envserver.server.connections import Frame, converse
from envserver.server.mcp import answer_rpc
from envserver.server.messages import parse_message
from envserver.server.refusals import RefusalError, refusal_for
from envserver_protocol.requests import Action, Request, Reset

_ACTION: TypeAdapter[Action] = TypeAdapter(Action)


class _Envelope(Request):
    type: Any = None
    data: Any = None


def websocket_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter()

    async def answer(session: Session, frame: Frame) -> str | None:
        try:
            envelope = _open_envelope(frame, sessions.manager.limits.message_mb)
            return await _dispatch(sessions, session, envelope)
        except Exception as error:
            return refusal_frame(error)

    @router.websocket("/ws")
    async def play(websocket: WebSocket) -> None:
        await converse(websocket, sessions, answer, refusal_frame)

    return router


def _open_envelope(frame: Frame, limit_mb: int) -> _Envelope:
    if isinstance(frame, bytes):
        raise RefusalError("INVALID_JSON", 422, "Send JSON in a text frame, not a binary one.")
    message = parse_message(frame, limit_mb)
    if not isinstance(message, dict):
        raise RefusalError(
            "INVALID_JSON", 422, 'A message is an object, such as {"type": "reset"}.'
        )
    return _Envelope.model_validate(message)


async def _dispatch(sessions: Sessions, session: Session, envelope: _Envelope) -> str | None:
    match envelope.type:
        case "step":
            action = _ACTION.validate_python(envelope.data)
            return _message("observation", await session.step(action))
        case "reset":
            reset = Reset.model_validate({} if envelope.data is None else envelope.data)
            return _message("observation", await session.reset(reset))
        case "state":
            return _message("state", await session.state())
        case "mcp":
            return _message("mcp", await answer_rpc(sessions, session, envelope.data))
        case "close":
            return None
    message = f"Unknown type {envelope.type!r:.100}. Use reset, step, state, mcp or close."
    raise RefusalError("UNKNOWN_TYPE", 422, message)


def refusal_frame(error: Exception) -> str:
    return _message("error", refusal_for(error).as_data())


def _message(kind: str, data: object) -> str:
    return to_json({"type": kind, "data": data}).decode()
