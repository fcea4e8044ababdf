import asyncio
import json

import pytest

from tests.waiting import eventually, nothing_left


async def test_an_episode_on_the_wire(server):
    socket = await server.connect()
    start = await socket.reset(task_id="sum-3", episode_id="mine")
    assert start["observation"] == {
        "prompt": "Write 3 + 3 to the file `total`.",
        "task_id": "sum-3",
    }
    step = await socket.call("count")
    assert step["observation"] == {
        "tool_name": "count",
        "result": {"text": "1 100", "truncated": False},
        "error": None,
    }
    assert (step["reward"], step["done"], step["metadata"]["status"]) == (0.0, False, "running")
    end = await socket.call("submit", answer="6")
    assert (end["reward"], end["done"], end["metadata"]["status"]) == (1.0, True, "submitted")
    assert end["metadata"]["score"] == {
        "reward": 1.0,
        "parts": {"right": 1.0},
        "explanation": "Right.",
        "integrity": "isolated",
    }
    state = await socket.ask("state")
    assert (state["episode_id"], state["step_count"]) == ("mine", 2)


async def test_the_session_id_survives_resets_and_is_never_stored(server, tmp_path):
    socket = await server.connect()
    first, second = await socket.reset(), await socket.reset()
    session_id = first["metadata"]["session_id"]
    assert session_id == second["metadata"]["session_id"]
    assert first["metadata"]["trajectory_id"] != second["metadata"]["trajectory_id"]
    await server.post("/annotate", session_id=session_id, labels={"a": 1})
    journals = [path.read_text() for path in tmp_path.glob("data/journal/*/*")]
    assert len(journals) == 2
    assert session_id not in "".join(journals) + json.dumps(second["observation"])


async def test_listing_tools_counts_as_a_step_but_not_against_the_budget(start_server):
    socket = await (await start_server(steps=2)).connect()
    listed = await socket.ask("step", {"type": "list_tools"})
    assert [tool["name"] for tool in listed["observation"]["tools"]][-1] == "submit"
    await socket.reset()
    for _ in range(3):
        await socket.ask("step", {"type": "list_tools"})
    assert not (await socket.call("count"))["done"]
    assert (await socket.ask("state"))["step_count"] == 4


MALFORMED = [
    ("{", "INVALID_JSON", "not JSON"),
    ("", "INVALID_JSON", "not JSON"),
    ("[1]", "INVALID_JSON", "an object"),
    ("null", "INVALID_JSON", "an object"),
    (b'{"type": "state"}', "INVALID_JSON", "binary"),
    ("[" * 100_000, "INVALID_JSON", "recursion"),
    ('{"type": "reset", "data": {"episode_id": "\\ud800"}}', "INVALID_JSON", "not JSON"),
    ('{"type": "reset", "data": {"labels": {"a": NaN}}}', "INVALID_JSON", "not JSON"),
    ("{}", "UNKNOWN_TYPE", "None"),
    ('{"type": ["step"]}', "UNKNOWN_TYPE", "['step']"),
    ('{"type": "state", "id": 1}', "VALIDATION_ERROR", "id: Unknown key"),
    ('{"type": "step"}', "VALIDATION_ERROR", "An action is an object"),
    ('{"type": "step", "data": {"type": []}}', "VALIDATION_ERROR", "An action is an object"),
    ('{"type": "step", "data": {"code": "1"}}', "VALIDATION_ERROR", "tool_name: Field required"),
    (json.dumps(dict.fromkeys(range(1000))), "VALIDATION_ERROR", "1000 keys"),
    ('{"type": "reset", "data": 3}', "VALIDATION_ERROR", "dictionary"),
    ('{"type": "reset", "data": {"taskid": "a"}}', "VALIDATION_ERROR", "taskid: Unknown key"),
    ('{"type": "reset", "data": {"seed": -1}}', "VALIDATION_ERROR", "seed"),
    ('{"type": "reset", "data": {"task_id": "nope"}}', "VALIDATION_ERROR", "'nope'"),
    ('{"type": "reset", "data": {"task_id": "a", "index": 0}}', "VALIDATION_ERROR", "not both"),
    (json.dumps({"type": "x" * (2 << 20)}), "VALIDATION_ERROR", "1 MiB (message_mb)"),
]


async def test_no_malformed_message_ends_the_episode(start_server):
    socket = await (await start_server(message_mb=1)).connect()
    await socket.reset()
    for number, (frame, code, words) in enumerate(MALFORMED, 1):
        reply = await socket.raw(frame)
        assert (reply["type"], reply["data"]["code"]) == ("error", code), frame[:80]
        assert words in reply["data"]["message"]
        assert (await socket.call("count"))["observation"]["result"]["text"] == f"{number} 100"


async def test_the_deepest_arguments_that_are_accepted_can_be_recorded(server):
    socket = await server.connect()
    await socket.reset()
    nested = json.loads("[" * 195 + "1e999" + "]" * 195)
    frame = json.dumps(
        {"type": "step", "data": {"tool_name": "count", "arguments": {"by": nested}}}
    )
    reply = (await socket.raw(frame.replace("Infinity", "1e999")))["data"]
    assert (reply["done"], reply["observation"]["error"]["error_type"]) == (False, "invalid_args")
    assert len(server.manager.journal.read("last").steps) == 1


async def test_a_step_before_reset_or_after_the_end_is_a_clear_error(server):
    socket = await server.connect()
    step = json.dumps({"type": "step", "data": {"tool_name": "submit"}})
    assert "Reset first" in (await socket.raw(step))["data"]["message"]
    await socket.reset()
    await socket.call("submit")
    assert "has ended" in (await socket.raw(step))["data"]["message"]
    assert (await socket.reset())["metadata"]["status"] == "running"


async def test_close_gets_no_reply_and_ends_the_episode(server):
    socket = await server.connect()
    await socket.reset()
    await socket.connection.send('{"type": "close"}')
    assert [message async for message in socket.connection] == []
    assert socket.connection.close_code == 1000
    await nothing_left(server.manager)


async def test_a_cut_connection_ends_the_running_step(server):
    socket = await server.connect()
    await socket.reset()
    step = {"tool_name": "wait", "arguments": {"seconds": 200}}
    await socket.connection.send(json.dumps({"type": "step", "data": step}))
    for _ in range(20):
        await socket.connection.send('{"type": "state"}')
    await eventually(lambda: server.manager.journal.read("last").steps)
    socket.connection.transport.abort()
    await nothing_left(server.manager)
    assert server.manager.journal.read("last").end.status == "abandoned"


async def test_a_cut_connection_leaves_the_queue(start_server):
    server = await start_server(max_episodes=1)
    await (await server.connect()).reset()
    waiting = await server.connect()
    await waiting.connection.send('{"type": "reset"}')
    await eventually(lambda: server.manager.stats()["queued"] == 1)
    waiting.connection.transport.abort()
    await eventually(lambda: server.manager.stats()["queued"] == 0)


async def test_an_attached_session_outlives_its_sockets(server):
    session_id = (await server.post("/reset"))["metadata"]["session_id"]
    for expected in ("1 100", "2 100"):
        socket = await server.connect(f"/ws?session_id={session_id}")
        assert (await socket.call("count"))["observation"]["result"]["text"] == expected
        await socket.connection.close()
    unknown = await server.connect("/ws?session_id=nope")
    assert json.loads(await unknown.connection.recv())["data"]["code"] == "SESSION_ERROR"


@pytest.mark.parametrize("wait_s", [50, 0.01])
@pytest.mark.slow
async def test_512_resets_against_32_slots_each_wait_or_can_be_retried(start_server, wait_s):
    server = await start_server(max_episodes=32, wait_s=wait_s)
    sockets = [await server.connect() for _ in range(512)]
    refusals = most_sandboxes = 0

    async def play(socket):
        nonlocal refusals, most_sandboxes
        while (reply := await socket.raw('{"type": "reset", "data": {"seed": 3}}'))[
            "type"
        ] == "error":
            assert (reply["data"]["code"], reply["data"]["max_sessions"]) == (
                "CAPACITY_REACHED",
                32,
            )
            refusals += 1
            await asyncio.sleep(0.3)
        most_sandboxes = max(most_sandboxes, server.manager.stats()["sandboxes"])
        return (await socket.call("submit", answer="6"))["reward"]

    assert await asyncio.gather(*map(play, sockets)) == [1] * 512
    assert most_sandboxes <= 32
    assert refusals > 0 or wait_s == 50
    await nothing_left(server.manager)
