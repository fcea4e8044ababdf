"""No request is a fault of the server, or harms the episode in whose session it comes."""

import asyncio
import functools
import json

import pytest
from hypothesis import strategies as st

from envserver.lake import Lake
from tests.fuzz.fuzzing import changed, edits, mostly, nested_values, spliced

# A number that is JSON, and that reads as infinity.
OVERFLOW = "1e999"
LEAVES = st.one_of(
    st.sampled_from([None, True, 0, 1, -1, 0.5, 2**31, 2**63, 10**400, OVERFLOW]),
    st.sampled_from(["", "a", "\0", "../a", "x" * 300, "{", "sum-1", "test", "count", "image"]),
    st.text(max_size=4),
)
KEYS = st.sampled_from(
    [
        "type",
        "by",
        "step",
        "run",
        "rank",
        "seed",
        "index",
        "level",
        "split",
        "variety",
        "episode_id",
        "resume_key",
        "snapshot",
        "role",
        "content",
        "labels",
        "model",
        "message_index",
    ]
)
VALUES = LEAVES | nested_values(LEAVES, KEYS)


def near(*good):
    return changed(good, KEYS, VALUES)


def holding(outer, name, inner):
    return st.builds(lambda whole, part: {name: part} | whole, outer, inner)


ARGUMENTS = near({"by": 1})
CALLS = holding(near({"tool_name": "count", "metadata": {}}), "arguments", ARGUMENTS)
ACTIONS = CALLS | near({"type": "list_tools"}, {"tool_name": "count", "arguments": '{"by": 1}'})
RESETS = holding(near({"seed": 1}), "labels", near({"run": "a", "rank": 0, "step": 0}))
METHODS = ["tools/call", "tools/list", "ping", "initialize", "openenv/session/close"]
RPCS = holding(
    near(*({"jsonrpc": "2.0", "id": 1, "method": method} for method in METHODS)),
    "params",
    holding(near({"name": "count", "protocolVersion": "a"}), "arguments", ARGUMENTS),
)
MESSAGES = st.lists(near({"role": "user", "content": [{"type": "text"}]}), max_size=2)
MODEL_CALLS = near({"message_index": 0, "model": "a", "completion_token_ids": [1], "logprobs": [0]})
ANNOTATIONS = st.fixed_dictionaries(
    {},
    optional={
        "labels": near({"step": 0, "model": "a"}),
        "messages": MESSAGES,
        "tools": MESSAGES,
        "model_calls": st.lists(MODEL_CALLS, max_size=2),
    },
)
ENVELOPES = st.one_of(
    *(
        holding(mostly(st.just({"type": kind}), near({"type": kind})), "data", data)
        for kind, data in {"step": ACTIONS, "reset": RESETS, "state": VALUES, "mcp": RPCS}.items()
    )
)


def texts(messages):
    whole = messages.map(lambda each: json.dumps(each).replace(f'"{OVERFLOW}"', OVERFLOW))
    return mostly(whole, st.builds(spliced, whole, edits(st.sampled_from('"\\[]{},\0'))))


def require_no_fault(text):
    for sign in ("SERVER_ERROR", "FACTORY_ERROR", "The server failed", "Internal Server Error"):
        assert sign not in text, text


async def require_sound_episode(server, session_id):
    action = {"tool_name": "count", "arguments": {}}
    reply = await server.post("/step", session_id=session_id, action=action)
    error = reply["observation"]["error"]
    assert not reply["done"]
    assert not error or error["error_type"] == "tool_not_found"  # a reset's `variety` renames it
    return reply["metadata"]["trajectory_id"]


async def require_sound_records(server, session_id, tmp_path, held=()):
    """What the server has accepted, the journal must give back and the lake must take."""
    await server.post("/close", session_id=session_id)
    ended = server.manager.stats()["ended"]
    assert ended["error"] == 0

    def move_to_lake():
        with Lake(tmp_path / "data") as lake:
            return lake.compact()["moved"]

    assert await asyncio.to_thread(move_to_lake) == sum(ended.values()) - len(held)


@pytest.fixture
async def server(start_server):
    return await start_server(steps=10**6, lake_s=10**6)


async def test_any_message_gets_one_reply_and_the_episode_goes_on(fuzz, server, tmp_path):
    session_id = (await server.post("/reset"))["metadata"]["session_id"]
    shared = (await server.post("/share", session_id=session_id))["path"]
    sockets = {p: await server.connect(f"{p}?session_id={session_id}") for p in ("/ws", "/mcp")}

    async def ask_socket(path, text):
        return await sockets[path].raw(text)

    async def post(path, text, headers=None):
        response = await server.http.post(path, content=text, headers=headers)
        assert response.status_code < 500, response.text
        return response.json() if response.content else {}

    routes = {
        "socket": (functools.partial(ask_socket, "/ws"), ENVELOPES),
        "OpenEnv's MCP": (functools.partial(ask_socket, "/mcp"), RPCS),
        "MCP": (functools.partial(post, "/mcp", headers={"Mcp-Session-Id": session_id}), RPCS),
        "shared MCP": (functools.partial(post, shared), RPCS),
        "annotate": (functools.partial(post, f"/annotate?session_id={session_id}"), ANNOTATIONS),
    }

    async def check(drawn):
        route, text = drawn
        reply = await routes[route][0](text)
        require_no_fault(json.dumps(reply))
        await require_sound_episode(server, session_id)
        is_refused = reply.get("type") == "error" or reply.keys() & {"error", "code"}
        return route, "refused" if is_refused else "answered"

    inputs = st.one_of(*(st.tuples(st.just(name), texts(of)) for name, (_, of) in routes.items()))
    outcomes = await fuzz.run_async(check, inputs, quick=150, long=2000)
    assert len(outcomes) == 2 * len(routes)
    await require_sound_records(server, session_id, tmp_path)


@pytest.mark.slow
async def test_no_request_from_the_servers_own_schema_is_its_fault(fuzz, server, tmp_path):
    import requests
    import schemathesis

    schema = schemathesis.openapi.from_dict((await server.http.get("/openapi.json")).json())
    operations = [each.ok() for each in schema.get_all_operations()]
    session_id = (await server.post("/reset"))["metadata"]["session_id"]

    def send(case, session):
        return case.call(base_url=server.url, session=session, allow_redirects=False)

    async def check(drawn):
        nonlocal session_id
        case, is_in_session = drawn
        if is_in_session:
            case.query = {**(case.query or {}), "session_id": session_id}
            if isinstance(case.body, dict):
                case.body.pop("session_id", None)
        response = await asyncio.to_thread(send, case, session)
        assert response.status_code < 500, response.text
        if case.path != "/openapi.json":
            require_no_fault(response.text)
        if response.status_code == 200 and case.path == "/reset" and not is_in_session:
            await server.post("/close", session_id=response.json()["metadata"]["session_id"])
        has_ended = response.status_code == 200 and (
            case.path in ("/finish", "/close") or (case.path == "/step" and response.json()["done"])
        )
        if has_ended and is_in_session:
            await server.http.post("/close", json={"session_id": session_id})
            session_id = (await server.post("/reset"))["metadata"]["session_id"]
        trajectory_id = await require_sound_episode(server, session_id)
        if response.status_code == 200 and case.path == "/snapshot":
            held.add(trajectory_id)  # a snapshot keeps its episode in the journal
        return case.path, response.status_code

    outcomes, held = set(), set()
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        for operation in operations:
            modes = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]
            inputs = st.tuples(st.one_of(modes), st.sampled_from([True, True, False]))
            outcomes |= set(await fuzz.run_async(check, inputs, quick=3, long=120))
    assert outcomes >= {("/reset", 200), ("/step", 200), ("/annotate", 200), ("/finish", 200)}
    assert 422 in {status for _, status in outcomes}
    await require_sound_records(server, session_id, tmp_path, held)
