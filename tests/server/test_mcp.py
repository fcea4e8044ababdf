import json

import pytest

from tests.waiting import nothing_left


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


async def rpc(server, method, **params):
    reply = await server.post("/mcp", **request(method, **params))
    assert (reply["jsonrpc"], reply["id"]) == ("2.0", 7)
    return reply["result"]


async def test_a_session_keeps_its_episode_until_it_is_closed(server):
    assert "inputSchema" in (await rpc(server, "tools/list"))["tools"][0]
    session_id = (await rpc(server, "openenv/session/create"))["session_id"]
    await rpc(server, "tools/call", name="count", session_id=session_id)
    result = await rpc(server, "tools/call", name="count", session_id=session_id)
    assert session_id not in json.dumps(result)
    assert result["content"] == [{"type": "text", "text": "2 100"}]
    assert (result["data"]["text"], result["is_error"]) == ("2 100", False)
    await rpc(server, "openenv/session/close", session_id=session_id)
    await nothing_left(server.manager)


async def test_a_call_with_no_session_gets_an_episode_of_its_own(server):
    for _ in range(2):
        assert (await rpc(server, "tools/call", name="count"))["data"]["text"] == "1 100"
    await nothing_left(server.manager)


async def test_mcp_on_the_main_socket_plays_its_episode(server):
    socket = await server.connect()
    await socket.reset(task_id="sum-3")
    reply = await socket.ask("mcp", request("tools/call", name="submit", arguments={"answer": "6"}))
    assert (reply["result"]["meta"]["reward"], reply["result"]["meta"]["done"]) == (1, True)


async def test_the_mcp_socket_carries_bare_json_rpc(server):
    socket = await server.connect("/mcp")
    call = json.dumps(request("tools/call", name="count"))
    await socket.raw(call)
    assert (await socket.raw("{"))["error"]["code"] == -32700
    assert (await socket.raw(call))["result"]["data"]["text"] == "2 100"
    await socket.connection.close()
    await nothing_left(server.manager)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({}, -32600),
        ([], -32600),
        (request("resources/list"), -32601),
        (request("tools/call"), -32602),
        (request("tools/call", name="absent"), -32602),
        (request("tools/call", name="count", session_id="nope"), -32602),
        (request("openenv/session/close", session_id="nope"), -32602),
        (request("tools/call", name="count", arguments={"by": -1}), -32603),
    ],
)
async def test_errors_come_as_json_rpc_with_status_200(server, message, code):
    response = await server.http.post("/mcp", json=message)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)


async def test_a_full_server_refuses_a_call(start_server):
    server = await start_server(max_episodes=1, wait_s=0)
    await server.post("/reset")
    reply = await server.post("/mcp", **request("tools/call", name="count"))
    assert reply["error"]["code"] == -32000
