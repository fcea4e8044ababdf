"""MCP as its specification has it, over Streamable HTTP: an episode's tools, and nothing else."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from envserver.episodes.episode import Episode
from envserver.episodes.errors import ExpiredError, OutOfTurnError, UnknownSessionError
from envserver.episodes.sessions.registry import Sessions
from envserver.server import stateless_mcp
from envserver.server.json_rpc import (
    Call,
    ToolParameters,
    as_mcp_content,
    as_mcp_tools,
    error_reply,
    read_call,
)
from envserver.server.refusals import RefusalError, refusal_for
from envserver.server.stateless_mcp import NOT_CACHED, SERVER, STATELESS_VERSIONS, is_stateless
from envserver_protocol.replies import Reply, StepObservation
from envserver_protocol.requests import CallTool, Reset

SESSION_HEADER = "Mcp-Session-Id"
# Those that begin with `initialize`, the newest first. They differ in what a client may ignore.
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
EVERY_VERSION = (*STATELESS_VERSIONS, *VERSIONS)
NEEDS_AN_EPISODE = (
    "This version of MCP has no sessions, so the address must name the episode. Use "
    "/mcp?session_id=ID with the id from POST /reset, or the path from POST /share."
)
RESET_ARGUMENTS = ("task_id", "split", "level", "index", "seed", "variety")


def is_standard(request: Request, message: object) -> bool:
    """OpenEnv's clients never initialize."""
    begins = isinstance(message, dict) and message.get("method") == "initialize"
    return begins or SESSION_HEADER in request.headers or is_stateless(request.headers, message)


async def answer_in_session(sessions: Sessions, request: Request, message: object) -> Response:
    """`initialize` starts an episode, with the address's query as the reset's arguments."""
    if session_id := request.headers.get(SESSION_HEADER) or request.query_params.get("session_id"):
        try:
            with sessions.hold(session_id) as session:
                return await answer(sessions, session.episode, request, message)
        except UnknownSessionError as error:
            return JSONResponse(error_reply(None, refusal_for(error)), 404)
    if is_stateless(request.headers, message):
        return await answer(sessions, None, request, message)

    with sessions.hold(sessions.create()) as session:

        async def begin() -> Episode:
            await session.reset(_reset_in(request.query_params))
            return await session.episode()

        response = await answer(sessions, begin, request, message)
        if (await session.state()).trajectory_id is None:
            sessions.close(session.id, "Its first reset failed.")
        else:
            response.headers[SESSION_HEADER] = session.id
        return response


def _reset_in(query: Mapping[str, Any]) -> Reset:
    for name in query.keys() - RESET_ARGUMENTS:
        message = f"Unknown argument {name!r:.100}. The address takes {', '.join(RESET_ARGUMENTS)}."
        raise RefusalError("VALIDATION_ERROR", 422, message)
    return Reset(**query)


async def answer(
    sessions: Sessions,
    find: Callable[[], Awaitable[Episode]] | None,
    request: Request,
    message: object,
) -> Response:
    """`find` is None for a stateless request that names no episode."""
    call_id, headers = None, request.headers
    stateless = is_stateless(headers, message)
    try:
        call = read_call(message)
        if (call_id := call.id) is None:
            return Response(status_code=202)  # a notification
        if stateless and (refusal := stateless_mcp.refusal_of(call, headers, EVERY_VERSION)):
            return refusal
        if find is None:
            return stateless_mcp.unsupported(call, headers, VERSIONS, NEEDS_AN_EPISODE)
        result = await _result_of(sessions, call, await find(), stateless=stateless)
    except (UnknownSessionError, ExpiredError) as error:
        return JSONResponse(error_reply(call_id, refusal_for(error)), 404)
    except Exception as error:
        refused = refusal_for(error)
        statuses = {"UNKNOWN_TYPE": 404, "INVALID_REQUEST": 400} if stateless else {}
        return JSONResponse(error_reply(call_id, refused), statuses.get(refused.code, 200))
    result = stateless_mcp.completed(result) if stateless else result
    return JSONResponse({"jsonrpc": "2.0", "id": call_id, "result": result})


async def _result_of(
    sessions: Sessions, call: Call, episode: Episode, *, stateless: bool
) -> dict[str, Any]:
    parameters = call.params or {}
    offer = {"capabilities": {"tools": {}}, "instructions": episode.start.prompt_shown}
    match call.method:
        case "server/discover" if stateless:
            return {"supportedVersions": EVERY_VERSION, **offer, **NOT_CACHED}
        case "initialize" if not stateless:
            asked = parameters.get("protocolVersion")
            agreed = asked if asked in VERSIONS else VERSIONS[0]
            return {"protocolVersion": agreed, "serverInfo": SERVER, **offer}
        case "ping" if not stateless:
            return {}
        case "tools/list":
            tools = as_mcp_tools(episode.start.tools_shown, episode.start.is_conversation)
            return tools | NOT_CACHED if stateless else tools
        case "tools/call":
            try:
                tool = ToolParameters.model_validate(parameters)
                action = CallTool(tool_name=tool.name, arguments=tool.arguments or {})
                return _as_result(await sessions.admission.step(episode, action))
            except ValidationError as error:
                raise RefusalError.invalid(error.errors()) from error
            except OutOfTurnError:
                return _mistake("The episode has ended.")
    message = f"Unknown method {call.method!r:.100}. This server has only tools."
    raise RefusalError("UNKNOWN_TYPE", 422, message)


def _as_result(reply: Reply) -> dict[str, object]:
    """A mistake is a result, so that the client shows it to the model."""
    observation = reply.observation
    assert isinstance(observation, StepObservation)
    meta = {
        "reward": reply.reward,
        "done": reply.done,
        "trajectory_id": reply.metadata.trajectory_id,
    }
    if observation.result is None:
        assert observation.error is not None
        return _mistake(observation.error.message) | {"_meta": meta}
    fields = observation.result.model_dump(exclude={"images"})
    content = as_mcp_content(observation.result)
    return {"content": content, "structuredContent": fields, "isError": False, "_meta": meta}


def _mistake(text: str) -> dict[str, object]:
    return {"content": [{"type": "text", "text": text}], "isError": True}
