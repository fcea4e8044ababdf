import asyncio
import json
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from envserver_client import CodingEnv
from tests.command_line import served

# The server trusts a proxy on loopback to say whose request it is.
ANN, BOB = ({"x-forwarded-for": address} for address in ("192.0.2.1", "192.0.2.2"))


async def test_each_client_has_its_own_cap_which_detaching_does_not_lift(start_server):
    server = await start_server(public=True, client_episodes=2, client_rate=1000)
    socket = await server.connect(additional_headers=ANN)
    await socket.reset(resume_key="a-long-enough-random-key")
    await socket.connection.close()
    statuses = await asyncio.gather(*(server.http.post("/reset", headers=ANN) for _ in range(3)))
    assert sorted(response.status_code for response in statuses) == [200, 429, 429]
    assert "client_episodes" in max(statuses, key=lambda response: response.status_code).text
    assert (
        await server.http.post("/reset", headers=BOB | {"host": "a.example"})
    ).status_code == 200

    socket = await server.connect(additional_headers=ANN)
    await socket.reset(resume_key="a-long-enough-random-key")
    await socket.call("submit")
    assert (await server.http.post("/reset", headers=ANN)).status_code == 200


async def test_a_flood_is_refused_or_slowed_for_its_sender_alone(start_server):
    server = await start_server(public=True, client_rate=1)
    statuses = [(await server.http.get("/health", headers=ANN)).status_code for _ in range(12)]
    assert (statuses[:5], statuses[-1]) == ([200] * 5, 429)
    socket = await server.connect(additional_headers=BOB)
    for _ in range(4):
        await socket.ask("state")
    flood = [asyncio.create_task(socket.connection.send('{"type": "state"}')) for _ in range(30)]
    await asyncio.gather(*flood)
    replies = 0
    try:
        async with asyncio.timeout(1):
            async for _ in socket.connection:
                replies += 1
    except TimeoutError:
        socket.connection.transport.abort()
    assert replies < 15


async def test_nothing_leads_to_another_clients_episode(start_server):
    server = await start_server(public=True)
    start = (await server.http.post("/reset", headers=ANN)).json()["metadata"]
    guessable = await server.http.post("/reset", json={"resume_key": "run-1"})
    assert "20 random characters" in guessable.text
    body = {"run": "r", "rank": 0, "from_step": 0}
    assert (await server.http.post("/sums/supersede", json=body)).status_code == 403
    for path in ("/stats", "/metrics", "/state"):
        text = (await server.http.get(path, headers=BOB)).text
        assert start["trajectory_id"] not in text
        assert start["session_id"] not in text


def test_metrics_and_logs_tell_of_episodes_and_hold_no_secret(tmp_path):
    arguments = ["--token=the-token", "--log-level=info"]
    with served(tmp_path, *arguments, stderr=subprocess.PIPE) as server:
        with CodingEnv(server.url, token="the-token") as env:
            start = env.reset(resume_key="the-key")
            snapshot = env.snapshot()
            query = {"session_id": start.metadata.session_id}
            headers = {"authorization": "Bearer the-token"}
            httpx.post(f"{server.url}/step", params=query, headers=headers, trust_env=False)
            env.submit()
        metrics = httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False).text
        server.terminate()
        log = server.stderr.read()
    samples = [
        sample for family in text_string_to_metric_families(metrics) for sample in family.samples
    ]
    ended = {s.labels["status"]: s.value for s in samples if s.name == "envserver_ended_total"}
    assert (ended["submitted"], ended["error"]) == (1, 0)
    # A machine without Chromium adds a plain note at the start.
    (line,) = [json.loads(text) for text in log.splitlines() if not text.startswith("Note: ")]
    assert (line["trajectory_id"], line["reward"]) == (start.metadata.trajectory_id, 0)
    for secret in ("the-token", "the-key", snapshot, start.metadata.session_id):
        assert secret not in log + metrics
