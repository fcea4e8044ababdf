import asyncio
import json

import pytest
import websockets

from tests.sums import SECRET
from tests.waiting import eventually, nothing_left

COUNT = {"tool_name": "count"}


async def open_session(server, path="/reset"):
    return (await server.post(path, task_id="sum-3"))["metadata"]["session_id"]


async def test_http_keeps_state_by_the_session_id_in_the_body_or_the_query(server):
    session_id = await open_session(server)
    await server.post("/step", session_id=session_id, action=COUNT, timeout_s=5, request_id="r")
    second = await server.post(f"/sums/step?session_id={session_id}", action=COUNT)
    assert second["observation"]["result"]["text"] == "2 100"
    state = (await server.http.get("/state", params={"session_id": session_id})).json()
    assert (state["step_count"], state["task_id"]) == (2, "sum-3")

    write = {"tool_name": "bash", "arguments": {"command": "echo 6 > total"}}
    await server.post("/step", session_id=session_id, action=write)
    end = await server.post("/finish", session_id=session_id)
    assert (end["reward"], end["done"]) == (1, True)
    await server.post("/annotate", session_id=session_id, messages=[{"role": "user"}])
    assert server.manager.journal.read("last").notes[0].messages == [{"role": "user"}]
    again = await server.post("/reset", session_id=session_id)
    assert again["metadata"]["session_id"] == session_id


async def test_close_abandons_the_episode_and_forgets_the_session(server):
    session_id = await open_session(server)
    assert (await server.http.get("/stats")).json()["episodes"] == 1
    assert (await server.post("/close", session_id=session_id))["status"] == "abandoned"
    assert (await server.http.get("/state", params={"session_id": session_id})).status_code == 404
    await nothing_left(server.manager)


async def test_a_session_belongs_to_its_environment(server):
    session_id = await open_session(server, "/other/reset")
    assert server.manager.journal.read("last").start.environment == "other"
    body = {"session_id": session_id, "action": COUNT}
    assert (await server.http.post("/step", json=body)).status_code == 404
    assert (await server.http.post("/other/step", json=body)).status_code == 200


async def test_curl_needs_no_body_and_no_content_type(server):
    assert (await server.http.post("/reset")).status_code == 200
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = await server.http.post("/reset", content='{"task_id": "sum-5"}', headers=form)
    assert response.json()["observation"]["task_id"] == "sum-5"


async def test_what_needs_no_episode_needs_no_session(server):
    assert (await server.post("/step", action={"type": "list_tools"}))["observation"]["tools"]
    assert (await server.http.get("/state")).json()["step_count"] == 0
    for path in ("/health", "/metadata", "/schema", "/openapi.json", "/other/schema"):
        assert (await server.http.get(path)).status_code == 200
    assert not any(server.manager.stats()["ended"].values())


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/reset", "{", 422, "not JSON"),
        ("/reset", "[]", 422, "body"),
        ("/reset", '{"sed": 1}', 422, "sed: Unknown key"),
        ("/reset", '{"task_id": "sum-33"}', 400, "Did you mean 'sum-3'"),
        ("/reset", '{"task_id": "a", "index": 1}', 422, "not both"),
        ("/reset", '{"session_id": "old"}', 404, "Reset without it"),
        ("/reset", b"\xff\xfe", 422, "not JSON"),
        pytest.param("/reset", " " * (2 << 20), 413, "message_mb", id="too large"),
        ("/step", '{"action": {"tool_name": "count"}}', 400, "Give session_id"),
        ("/step", '{"action": {"tool": "count"}}', 422, "tool_name: Field required"),
        ("/finish", "{}", 400, "Give session_id"),
        ("/sums/task", '{"split": "train", "index": 6}', 400, "outside 0 to 5"),
        ("/sums/num_tasks", '{"split": "dev"}', 400, "Choose from: train, test"),
    ],
)
async def test_a_bad_request_names_its_cause(start_server, path, body, status, words):
    server = await start_server(message_mb=1)
    response = await server.http.post(path, content=body)
    assert response.status_code == status
    assert words in response.json()["message"]
    assert response.json()["detail"]


async def test_only_the_first_bad_item_of_a_list_is_described(server):
    response = await server.http.post("/annotate", json={"token_ids": ["a"] * 1000})
    assert len(response.json()["detail"]) == 1


async def test_a_reset_whose_client_left_leaves_the_queue(start_server):
    server = await start_server(max_episodes=1)
    await open_session(server)
    resetting = asyncio.create_task(server.http.post("/reset"))
    await eventually(lambda: server.manager.stats()["queued"] == 1)
    resetting.cancel()
    await eventually(lambda: server.manager.stats()["queued"] == 0)


async def test_a_token_is_needed_for_all_but_health_and_then_any_host_will_do(start_server):
    server = await start_server(token="s3cret")
    assert (await server.http.get("/health")).status_code == 200
    for wrong in ("", "Bearer", "Bearer s3cre", "Basic !", "s3cret", "Bearer é".encode()):
        response = await server.http.post("/reset", headers={"authorization": wrong})
        assert (response.status_code, response.json()["code"]) == (401, "UNAUTHORIZED")
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await server.connect()
    headers = {"authorization": "Bearer s3cret", "host": "gpu-7.example.com"}
    assert (await server.http.post("/reset", headers=headers)).status_code == 200
    assert (await server.http.post("/reset", auth=("anyone", "s3cret"))).status_code == 200


async def test_a_full_server_says_when_to_come_back(start_server):
    server = await start_server(max_episodes=1, wait_s=0)
    await open_session(server)
    response = await server.http.post("/reset")
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")


@pytest.mark.parametrize("prefix", ["/sums", "/other", "/other/other"])
async def test_the_task_routes_give_prompts_and_no_answers(server, prefix):
    assert (await server.http.get("/list_environments")).json() == ["sums", "other"]
    splits = (await server.http.get(f"{prefix}/splits")).json()
    assert splits == [{"name": "train", "type": "train"}, {"name": "test", "type": "test"}]
    assert await server.post(f"{prefix}/num_tasks", split="test") == {"num_tasks": 2}
    task = (await server.post(f"{prefix}/task", split="test", index=1))["task"]
    assert (set(task), task["task_id"]) == ({"task_id", "level", "prompt", "files"}, "sum-7")
    everything = await server.post(f"{prefix}/tasks", split="train")
    part = await server.post(f"{prefix}/task_range", split="train", start=1, stop=3)
    assert part["tasks"] == everything["tasks"][1:3]
    assert SECRET not in json.dumps(everything)
    assert (await server.http.get("/absent/splits")).status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "rebound.example.com"},
        {"host": "localhost.example.com", "origin": "http://localhost.example.com"},
        {"host": "[broken"},
    ],
)
async def test_a_foreign_page_can_start_nothing(server, headers):
    response = await server.http.post("/reset", headers=headers)
    assert response.status_code == 403
    assert "is refused" in response.json()["message"]
    assert server.manager.stats()["episodes"] == 0


@pytest.mark.parametrize("path", ["/ws", "/mcp", "/other/ws"])
async def test_a_foreign_page_cannot_open_a_websocket(server, path):
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await server.connect(path, origin="https://example.com")
    await server.connect(path, origin=server.url)


@pytest.mark.parametrize("host", ["localhost:9", "LOCALHOST", "[::1]:8000"])
async def test_every_name_for_loopback_is_accepted(server, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert (await server.http.get("/health", headers=headers)).json() == {"status": "healthy"}
