"""The official SDK as the client."""

import contextlib

import httpx
import pytest

from envserver_client import AsyncEnv
from tests.programs import missing

pytestmark = pytest.mark.slow


@contextlib.asynccontextmanager
async def connected(url, **headers):
    try:
        from mcp import ClientSession
        from mcp.client.streamable_http import streamable_http_client
    except ImportError:
        missing("The MCP SDK is not installed; `make test ALL=1` installs it")
    async with (
        httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        streamable_http_client(url, http_client=http) as (reading, writing, _),
        ClientSession(reading, writing) as session,
    ):
        yield session, await session.initialize()


async def test_a_client_plays_an_episode_of_its_own(start_server):
    server = await start_server(token="secret")
    url = f"{server.url}/mcp?task_id=sum-3"
    async with connected(url, authorization="Bearer secret") as (session, greeting):
        assert greeting.instructions == "Write 3 + 3 to the file `total`."
        names = [tool.name for tool in (await session.list_tools()).tools]
        assert names == ["bash", "count", "wait", "submit"]
        ran = await session.call_tool("bash", {"command": "echo 6 | tee total"})
        assert (ran.content[0].text, ran.structuredContent["exit_code"]) == ("6\n", 0)
        for name, arguments in {"reset": {}, "state": {}, "bash": {"cmd": "ls"}}.items():
            assert (await session.call_tool(name, arguments)).isError
        assert (await session.call_tool("submit", {})).meta["reward"] == 1
        assert (await session.call_tool("count", {})).content[0].text == "The episode has ended."
    async with connected(url, authorization="Bearer secret"):
        assert server.manager.stats()["episodes"] == 1
    assert server.manager.stats()["episodes"] == 0


async def test_a_shared_episode_gives_its_tools_and_nothing_else(start_server):
    server = await start_server(token="secret")
    async with AsyncEnv(server.url, token="secret", environment="other") as env:
        await env.reset(task_id="sum-3", variety=1)
        url, (shell,) = (
            await env.share(),
            [t for t in await env.tools() if "shell" in t.description],
        )
        async with connected(url) as (session, _):
            assert shell.name in [tool.name for tool in (await session.list_tools()).tools]
            await session.call_tool(shell.name, {shell.input_schema.required[0]: "echo 6 > total"})
        assert (await env.call("submit")).reward == 1

    secret = url.rpartition("/")[2]
    closing = {"jsonrpc": "2.0", "id": 1, "method": "openenv/session/create"}
    assert (await server.http.post(url, json=closing)).json()["error"]["code"] == -32601
    assert (await server.http.post(url[:-48] + "0" * 48, json=closing)).status_code == 404
    for path in ("/mcp", "/other/reset", f"/other/state?session_id={secret}"):
        assert (await server.http.post(path, json=closing)).status_code == 401


@pytest.mark.parametrize("query", ["task_id=absent", "absent=1"])
async def test_a_bad_reset_is_named_and_leaves_no_session(server, query):
    greeting = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    response = await server.http.post(f"/mcp?{query}", json=greeting)
    assert "absent" in response.json()["error"]["message"]
    assert "mcp-session-id" not in response.headers
