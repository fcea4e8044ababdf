"""What MCP asks of each request and result since 2026-07-28, when it dropped its sessions."""

import base64
import contextlib
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from fastapi.responses import JSONResponse

from envserver.server.json_rpc import Call

STATELESS_VERSIONS = ("2026-07-28",)
VERSION_HEADER, METHOD_HEADER, NAME_HEADER = "MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"
# The tools and the task are those of one episode.
NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}
SERVER = {"name": "envserver", "version": version("envserver")}

_PREFIX = "io.modelcontextprotocol/"
_VERSION, _CAPABILITIES = f"{_PREFIX}protocolVersion", f"{_PREFIX}clientCapabilities"
_INVALID_PARAMETERS, _HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32602, -32020, -32022


def is_stateless(headers: Mapping[str, str], message: object) -> bool:
    match message:
        case {"params": {"_meta": dict(meta)}} if _VERSION in meta:
            return True
    return headers.get(VERSION_HEADER) in STATELESS_VERSIONS


def refusal_of(call: Call, headers: Mapping[str, str], known: Sequence[str]) -> JSONResponse | None:
    """A proxy may act on the headers, so they must say what the body does."""
    parameters = call.params or {}
    meta = parameters.get("_meta")
    if not isinstance(meta, dict) or not isinstance(meta.get(_CAPABILITIES), dict):
        return _refuse(call, _INVALID_PARAMETERS, f"`_meta` must have {_CAPABILITIES}.")
    if not isinstance(asked := meta.get(_VERSION), str):
        return _refuse(call, _INVALID_PARAMETERS, f"`_meta` must have {_VERSION}.")
    mirrored: dict[str, object] = {VERSION_HEADER: asked, METHOD_HEADER: call.method}
    if call.method == "tools/call" and "name" in parameters:
        mirrored[NAME_HEADER] = parameters["name"]
    for name, value in mirrored.items():
        given = headers.get(name)
        if (_decoded(given) if given and name == NAME_HEADER else given) != value:
            return _refuse(call, _HEADER_MISMATCH, f"The header {name} must be as in the body.")
    if asked not in STATELESS_VERSIONS:
        return unsupported(call, headers, known, "This version of MCP is not served here.")
    return None


def unsupported(
    call: Call, headers: Mapping[str, str], supported: Sequence[str], message: str
) -> JSONResponse:
    """A client then takes one of `supported`."""
    data = {"supported": supported, "requested": headers[VERSION_HEADER]}
    return _refuse(call, _UNSUPPORTED_VERSION, message, data=data)


def completed(result: dict[str, Any]) -> dict[str, Any]:
    meta = result.get("_meta", {}) | {f"{_PREFIX}serverInfo": SERVER}
    return result | {"resultType": "complete", "_meta": meta}


def _refuse(call: Call, code: int, message: str, **more: object) -> JSONResponse:
    error = {"code": code, "message": message, **more}
    return JSONResponse({"jsonrpc": "2.0", "id": call.id, "error": error}, 400)


def _decoded(value: str) -> str:
    if value.startswith("=?base64?") and value.endswith("?="):
        with contextlib.suppress(ValueError):
            return base64.b64decode(value[9:-2], validate=True).decode()
    return value
