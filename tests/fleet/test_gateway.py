import asyncio
import json
from collections import Counter

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from envserver.environment.loading import LoadedEnvironment
from envserver.fleet.roster import MemberLostError
from envserver.fleet.routing import Router
from envserver.fleet.transport import Transport
from envserver_client import EpisodeLostError, RequestError, placing
from tests.sums import Sums
from tests.waiting import eventually

pytestmark = pytest.mark.slow


def bash(command, **more):
    return {"tool_name": "bash", "arguments": {"command": command}, **more}


def live(nodes):
    return [node.manager.stats()["episodes"] for node in nodes.all]


async def test_http_steps_resumes_and_forks_find_their_server_through_any_gateway(nodes):
    await nodes.start(3)
    starts = [await nodes.post("/reset", seed=n, resume_key=f"key{n}") for n in range(6)]
    assert live(nodes) == [2, 2, 2]
    nodes.url = await nodes.add_gateway()
    for n, start in enumerate(starts):
        session = {"session_id": start["metadata"]["session_id"]}
        await nodes.post("/sums/step", action=bash(f"echo {n} > n"), **session)
        fork = await nodes.post("/reset", **await nodes.post("/snapshot", **session))
        step = await nodes.post(
            f"/step?session_id={fork['metadata']['session_id']}", action=bash("cat n")
        )
        assert step["observation"]["result"]["text"].strip() == str(n)
        again = await nodes.post("/reset", seed=n, resume_key=f"key{n}")
        assert again["metadata"]["trajectory_id"] == start["metadata"]["trajectory_id"]
    assert (await nodes.post("/step", action=bash("ls"), session_id="x"))["code"] == "SESSION_ERROR"
    assert (await nodes.post("/reset", seed="x"))["code"] == "VALIDATION_ERROR"
    assert (await nodes.post("/member/drain"))["code"] == "FORBIDDEN"
    await eventually(lambda: nodes.counts(episodes=12, servers=3))
    assert "envserver_episodes 12.0" in (await nodes.http.get(f"{nodes.url}/metrics")).text
    for path in ("/", "/web/"):
        page = await nodes.http.get(nodes.url + path, follow_redirects=True)
        assert (page.status_code, page.url) == (200, f"{nodes.url}/web")


async def test_a_stock_clients_episodes_spread_and_end_with_its_socket(nodes, stock):
    await nodes.start(2)
    client, holders = await stock(nodes.url), Counter()
    assert (await client.call("bash", command="ls"))["code"] == "EXECUTION_ERROR"
    for _ in range(30):
        holders[nodes.holder((await client.send("reset", {"task_id": "sum-1"}))["metadata"])] += 1
        assert (await client.call("submit", answer="2"))["reward"] == 1
    assert min(holders[node] for node in nodes.all) >= 5

    await client.send("reset")
    assert (await client.send("reset", {"task_id": "none"}))["code"] == "VALIDATION_ERROR"
    await client.socket.send("{")
    assert json.loads(await client.socket.recv())["data"]["code"] == "INVALID_JSON"
    assert (await client.send("state"))["status"] == "running"
    await client.socket.send(json.dumps({"type": "step", "data": bash("sleep 25")}))
    await client.socket.close()
    await eventually(lambda: live(nodes) == [0, 0])


async def test_a_relayed_step_runs_once_however_often_its_reply_is_lost(nodes, stock, monkeypatch):
    exchange, lost = Transport.exchange, []

    async def lose_two_replies(self, member, socket, frame):
        reply = await exchange(self, member, socket, frame)
        if "echo x" in frame and len(lost) < 2:
            lost.append(reply)
            raise MemberLostError
        return reply

    monkeypatch.setattr(Transport, "exchange", lose_two_replies)
    await nodes.start(1)
    client = await stock(nodes.url)
    await client.send("reset")
    assert (await client.call("bash", command="echo x >> n"))["metadata"]["step"] == 1
    step = await client.call("bash", command="cat n")
    assert (step["observation"]["result"]["text"], len(lost)) == ("x\n", 2)


async def test_a_resume_that_begins_another_episode_ends_unscored(nodes, stock, monkeypatch):
    await nodes.start(2)
    client = await stock(nodes.url)
    lost = nodes.holder((await client.send("reset"))["metadata"])
    await nodes.set_answering(lost, False)

    async def find_the_wrong_member(self, *_):
        return self.roster.any_member()

    monkeypatch.setattr(Router, "search", find_the_wrong_member)
    ending = await client.call("submit")
    assert (ending["reward"], ending["metadata"]["status"]) == (None, "error")
    (other,) = set(nodes.all) - {lost}
    assert other.manager.stats()["ended"]["abandoned"] == 1


@pytest.mark.parametrize("reachable", [True, False])
async def test_our_client_goes_directly_where_it_can(nodes, monkeypatch, reachable):
    await nodes.start(2)
    if not reachable:
        monkeypatch.setattr(placing, "_may_go_directly", lambda *_: False)
    env, other = await nodes.client(), await nodes.client()
    await env.reset(task_id="sum-1")
    await env.reset(task_id="sum-2")
    assert env._connection._link.is_direct is reachable
    with pytest.raises(RequestError, match="No task has the id"):
        await env.reset(task_id="none")
    await env.call("bash", command="echo 4 > total")
    await other.reset(snapshot=await env.snapshot())
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "count"}}
    async with httpx.AsyncClient(trust_env=False) as stranger:
        assert not (await stranger.post(await env.share(), json=call)).json()["result"]["isError"]
    assert [(await each.finish()).reward for each in (env, other)] == [1, 1]
    assert live(nodes) == [0, 0]


async def test_a_full_fleet_queues_and_a_task_follows_its_image(nodes):
    class Heavy(Sums):
        @classmethod
        def tasks(cls, query):
            first, *others = super().tasks(query)
            return [first.model_copy(update={"packages": ("six",)}), *others]

    await nodes.start(3, loaded=LoadedEnvironment("sums", Heavy), max_episodes=1)
    holder = nodes.all[1]
    await holder.manager.services.sandbox_specs.image_for(Heavy.tasks(None)[0])
    await nodes.refreshed()
    assert (await nodes.post("/place", task_id="sum-0"))["member"] == holder.id

    envs = [await nodes.client() for _ in range(4)]
    for env in envs[:3]:
        await env.reset(seed=1)
    waiting = asyncio.ensure_future(envs[3].reset(seed=1))
    await eventually(lambda: nodes.counts(queued=1))
    await envs[0].finish()
    assert not (await waiting).done


async def test_every_hop_checks_the_token(nodes):
    await nodes.start(1)
    async with httpx.AsyncClient(trust_env=False) as stranger:
        for url in (nodes.url, nodes.all[0].url):
            for path in ("/reset", "/place", "/member/status", "/member/drain"):
                assert (await stranger.post(url + path)).status_code == 401
            with pytest.raises(InvalidStatus):
                await connect(f"ws{url.removeprefix('http')}/ws", proxy=None)


async def test_with_no_store_a_lost_nodes_episodes_end_unscored(nodes, stock):
    await nodes.start(2)
    client, env = await stock(nodes.url), await nodes.client()
    lost = nodes.holder((await client.send("reset"))["metadata"])
    await nodes.set_answering(lost, False)
    ending = await client.call("submit")
    assert (ending["done"], ending["reward"], ending["metadata"]["status"]) == (True, None, "error")
    assert nodes.holder((await client.send("reset"))["metadata"]) is not lost

    await nodes.set_answering(lost, True)
    await nodes.set_answering(nodes.holder((await env.reset()).metadata), False)
    with pytest.raises(EpisodeLostError, match="no store has a copy"):
        await env.call("wait", seconds=20)


async def test_with_no_store_a_drained_node_finishes_its_episodes(nodes):
    await nodes.start(2)
    env = await nodes.client()
    node = nodes.holder((await env.reset(task_id="sum-1")).metadata)
    await nodes.http.post(f"{node.url}/member/drain")
    for _ in range(4):
        assert nodes.holder((await nodes.post("/reset"))["metadata"]) is not node
    assert not node.manager.is_drained
    assert (await env.call("submit", answer="2")).reward == 1
    await eventually(lambda: node.manager.is_drained)


async def test_episodes_that_nobody_plays_make_room_for_a_reset(nodes):
    await nodes.start(1, max_episodes=1, wait_s=4)
    left = await nodes.client()
    await left.reset(resume_key="left")
    await left.close()
    await nodes.refreshed()
    assert (await nodes.post("/reset"))["metadata"]["status"] == "running"
