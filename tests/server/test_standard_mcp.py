"""The official SDK as the client."""

import contextlib
import json
import os
import subprocess
import sys

import httpx
import pytest

from envserver_client import AsyncEnv
from tests.acceptance.test_versions import uv
from tests.command_line import served
from tests.programs import missing
from tests.scaffolds import scaffold

pytestmark = pytest.mark.slow

NEWEST, META = "2026-07-28", "io.modelcontextprotocol/"
PLAY_WITH_NEWEST_SDK = """
import asyncio, json, sys
from mcp import Client

async def play(url):
    async with Client(url) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        ran = await client.call_tool("bash", {"command": "grep -c ^ERROR app.log"})
        assert (await client.call_tool("no such tööl", {})).is_error
        ending = await client.call_tool("submit", {"answer": ran.content[0].text})
        seen = (bool(client.instructions), "bash" in names, ran.structured_content["exit_code"])
        return client.protocol_version, *seen, ending.meta["reward"]

print(json.dumps([asyncio.run(play(url)) for url in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def newest_sdk(tmp_path_factory):
    """Apart, since OpenEnv's library needs the older one."""
    folder = tmp_path_factory.mktemp("mcp")
    uv("pip", "install", "--python", sys.executable, "--target", folder, "mcp==2.4.1")
    return folder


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


@pytest.mark.parametrize("workers", [1, 2])
def test_the_newest_sdk_plays_at_each_address(newest_sdk, tmp_path, workers):
    with (
        served(tmp_path / "data", scaffold(tmp_path / "a"), f"--workers={workers}") as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http,
    ):
        resets = [http.post("/reset", json={"task_id": "errors"}).json() for _ in range(2)]
        named, shared = (each["metadata"]["session_id"] for each in resets)
        paths = [http.post("/share", json={"session_id": shared}).json()["path"]]
        paths += [f"/mcp?session_id={named}", "/mcp?task_id=errors"]
        play = [sys.executable, "-c", PLAY_WITH_NEWEST_SDK, *(server.url + p for p in paths)]
        variables = os.environ | {"PYTHONPATH": str(newest_sdk), "NO_PROXY": "127.0.0.1"}
        played = json.loads(subprocess.check_output(play, env=variables))
    assert played == [[version, True, True, 0, 1] for version in (NEWEST, NEWEST, "2025-11-25")]


async def test_a_stateless_request_that_is_wrong_takes_no_step(server):
    reset = await server.http.post("/reset", json={"task_id": "sum-3"})
    named = f"?session_id={reset.json()['metadata']['session_id']}"

    async def ask(query=named, method="tools/call", version=NEWEST, meta=None, **changed):
        meta = meta or {f"{META}protocolVersion": version, f"{META}clientCapabilities": {}}
        body = {"jsonrpc": "2.0", "id": 1, "method": method}
        body["params"] = {"name": "count", "_meta": meta}
        headers = {"mcp-protocol-version": version, "mcp-method": method, "mcp-name": "count"}
        response = await server.http.post(f"/mcp{query}", json=body, headers=headers | changed)
        return response.status_code, response.json().get("error", {}).get("code")

    for header in ("mcp-protocol-version", "mcp-method", "mcp-name"):
        assert await ask(**{header: "submit"}) == (400, -32020)
    assert await ask(version="2099-01-01") == await ask(query="") == (400, -32022)
    assert await ask(meta={f"{META}protocolVersion": NEWEST}) == (400, -32602)
    assert await ask(method="ping") == await ask(method="initialize") == (404, -32601)
    assert await ask() == (200, None)
    assert (await server.http.get(f"/state{named}")).json()["step_count"] == 1
    assert server.manager.stats()["episodes"] == 1
