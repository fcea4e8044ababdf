"""`/mcp`: OpenEnv's JSON-RPC methods, over HTTP and over a WebSocket, and the standard ones."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response, WebSocket
from pydantic import BaseModel
from pydantic_core import to_json

from envserver.episodes.errors import ExpiredError, UnknownSessionError
from envserver.episodes.sessions.registry import Sessions
from envserver.episodes.sessions.session import Session
from envserver.server import standard_mcp
from envserver.server.connections import Frame, converse
from envserver.server.json_rpc import (
    Call,
    ToolParameters,
    as_mcp_content,
    as_mcp_tools,
    error_reply,
    read_call,
)
from envserver.server.messages import parse_message, read_body
from envserver.server.refusals import RefusalError, refusal_for
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import CallTool


class _CallInSession(ToolParameters):
    session_id: str | None = None


class _SessionParameters(BaseModel):
    session_id: str


def mcp_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter()
    limit_mb = sessions.manager.limits.message_mb

    async def answer(session: Session | None, frame: Frame) -> str:
        try:
            message = parse_message(frame, limit_mb)
        except RefusalError as error:
            return _refuse(error)
        return to_json(await answer_rpc(sessions, session, message)).decode()

    @router.post("/mcp")
    async def call(request: Request) -> Response:
        """JSON-RPC 2.0. Its errors also come with status 200."""
        try:
            message = parse_message(await read_body(request, limit_mb), limit_mb)
        except RefusalError as error:
            return Response(_refuse(error), media_type="application/json")
        if standard_mcp.is_standard(request, message):
            return await standard_mcp.answer_in_session(sessions, request, message)
        reply = to_json(await answer_rpc(sessions, None, message))
        return Response(reply, media_type="application/json")

    @router.delete("/mcp", include_in_schema=False)
    async def leave(request: Request) -> None:
        await sessions.close_and_wait(request.headers.get(standard_mcp.SESSION_HEADER, ""))

    @router.post("/mcp/{secret}")
    async def call_shared(secret: str, request: Request) -> Response:
        """Standard MCP, for the episode that `/share` gave this address."""
        find = functools.partial(sessions.shared_episode, secret)
        try:
            await find()  # before the body is read, since no token has been asked for
        except (UnknownSessionError, ExpiredError) as error:
            return Response(_refuse(error), 404, media_type="application/json")
        message = parse_message(await read_body(request, limit_mb), limit_mb)
        return await standard_mcp.answer(sessions, find, request, message)

    @router.websocket("/mcp")
    async def connect(websocket: WebSocket) -> None:
        await converse(websocket, sessions, answer, _refuse)

    return router


async def answer_rpc(sessions: Sessions, own: Session | None, message: object) -> dict[str, Any]:
    """`own` is the session of the connection that the message came on. Raises nothing."""
    try:
        call = read_call(message)
    except RefusalError as error:
        return error_reply(None, error)
    try:
        return {"jsonrpc": "2.0", "id": call.id, "result": await _dispatch(sessions, own, call)}
    except Exception as error:
        return error_reply(call.id, refusal_for(error))


async def _dispatch(sessions: Sessions, own: Session | None, call: Call) -> object:
    match call.method:
        case "tools/list":
            named = (call.params or {}).get("session_id")
            if not named and not own:
                return as_mcp_tools(sessions.loaded.tool_descriptions, sessions.loaded.converses)
            with _session_for(sessions, own, str(named) if named else None) as session:
                return as_mcp_tools(session.tools, session.is_conversation)
        case "tools/call":
            parameters = _CallInSession.model_validate(call.params or {})
            with _session_for(sessions, own, parameters.session_id) as session:
                return await _call_tool(session, parameters)
        case "openenv/session/create":
            return {"session_id": own.id if own else sessions.create()}
        case "openenv/session/close":
            session_id = _SessionParameters.model_validate(call.params or {}).session_id
            await sessions.close_and_wait(session_id)
            return {"session_id": session_id, "closed": True}
    methods = "tools/list, tools/call, openenv/session/create or openenv/session/close"
    raise RefusalError("UNKNOWN_TYPE", 422, f"Unknown method {call.method!r:.100}. Use {methods}.")


@contextlib.contextmanager
def _session_for(sessions: Sessions, own: Session | None, named: str | None) -> Iterator[Session]:
    session_id = named or (own.id if own else sessions.create(durable=False))
    try:
        with sessions.hold(session_id) as session:
            yield session
    finally:
        if not named and not own:
            sessions.close(session_id, "It served one MCP call with no session.")


async def _call_tool(session: Session, parameters: _CallInSession) -> dict[str, object]:
    await session.ensure_episode()
    action = CallTool(tool_name=parameters.name, arguments=parameters.arguments or {})
    reply = await session.step(action)
    observation = reply.observation
    assert isinstance(observation, StepObservation)
    # MCP has no field of its own for these. Harnesses show results to models, so no secret.
    metadata = reply.metadata.model_dump(exclude={"session_id"})
    meta = {"reward": reply.reward, "done": reply.done, **metadata}
    if error := observation.error:
        mistaken = error.error_type in ("tool_not_found", "invalid_args")
        code = "VALIDATION_ERROR" if mistaken else "EXECUTION_ERROR"
        raise RefusalError(code, 422, error.message, error_type=error.error_type, **meta)
    result = observation.result
    assert result is not None
    fields = result.model_dump(exclude={"images"})
    return {
        "content": as_mcp_content(result),
        "structured_content": fields,
        "data": fields,
        "is_error": False,
        "meta": meta,
    }


def _refuse(error: Exception) -> str:
    return to_json(error_reply(None, refusal_for(error))).decode()
