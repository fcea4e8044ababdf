"""What OpenEnv's MCP and the standard one have in common."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, StrictInt, StrictStr, ValidationError

from envserver.environment.tools import say_tool
from envserver.server.refusals import RefusalError, refusal_for
from envserver_protocol.replies import ToolDescription
from envserver_protocol.requests import Name
from envserver_protocol.results import AnyResult
from envserver_protocol.speech import SAY_MARK

_INVALID_PARAMETERS = -32602
_INTERNAL_ERROR = -32603
_RPC_CODES = {
    "INVALID_JSON": -32700,
    "INVALID_REQUEST": -32600,
    "UNKNOWN_TYPE": -32601,
    "VALIDATION_ERROR": _INVALID_PARAMETERS,
    "SESSION_ERROR": _INVALID_PARAMETERS,
    "CAPACITY_REACHED": -32000,
}


class Call(BaseModel):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | None = None
    id: StrictInt | StrictStr | None = None


class ToolParameters(BaseModel):
    name: Name
    arguments: dict[str, Any] | None = None


def read_call(message: object) -> Call:
    """Raises RefusalError."""
    try:
        return Call.model_validate(message)
    except ValidationError as error:
        problem = f"Not a JSON-RPC request. {refusal_for(error).message}"
        raise RefusalError("INVALID_REQUEST", 422, problem) from error


def error_reply(call_id: int | str | None, refusal: RefusalError) -> dict[str, Any]:
    code = _RPC_CODES.get(refusal.code, _INTERNAL_ERROR)
    error = {"code": code, "message": refusal.message, "data": refusal.details or None}
    return {"jsonrpc": "2.0", "id": call_id, "error": error}


def as_mcp_tools(tools: Iterable[ToolDescription], is_conversation: bool) -> dict[str, object]:
    """MCP has no plain replies, so speech is a tool there."""
    listed = list(map(_as_mcp_tool, tools))
    if is_conversation:
        listed.append(_as_mcp_tool(say_tool()) | {"_meta": {SAY_MARK: True}})
    return {"tools": listed}


def _as_mcp_tool(tool: ToolDescription) -> dict[str, object]:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}


def as_mcp_content(result: AnyResult) -> list[dict[str, str]]:
    images = [{"type": "image", "data": i.data, "mimeType": i.media_type} for i in result.images]
    return [{"type": "text", "text": result.text}, *images]
