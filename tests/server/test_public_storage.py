"""What one client can make a public server keep."""

import asyncio
import contextlib
import os

import pytest

from envserver.server import space_privacy, storage
from tests.server.test_public import ANN, BOB

MIB = 2**20


class Client:
    def __init__(self, server, headers):
        self._server, self._headers, self.session_id = server, headers, None

    async def post(self, path, **body):
        body |= {"session_id": self.session_id}
        return await self._server.http.post(path, json=body, headers=self._headers)

    async def reset(self, **arguments):
        response = await self.post("/reset", **arguments)
        if response.is_success:
            self.session_id = response.json()["metadata"]["session_id"]
        return response

    async def call(self, tool, **arguments):
        return await self.post("/step", action={"tool_name": tool, "arguments": arguments})


def noise(size):
    return os.urandom(size // 2).hex()


def stored(server):
    folders = [server.manager.data / name for name in ("journal", "blobs")]
    return sum(f.stat().st_size for each in folders for f in each.rglob("*") if f.is_file())


@pytest.fixture
async def small(start_server):
    """A client may store 4 MiB, and a running episode 2 MiB whatever else its client has."""
    return await start_server(public=True, client_rate=1000, client_mb=4, message_mb=1)


async def test_ten_large_annotations_of_an_ended_episode(start_server):
    ann = Client(server := await start_server(public=True), ANN)
    await ann.reset()
    await ann.call("submit")
    messages = [{"role": "user", "content": noise(9_500_000)}]
    statuses = [(await ann.post("/annotate", messages=messages)).status_code for _ in range(10)]
    assert statuses == [200] + [413] * 9
    assert stored(server) < 10 * MIB


WAYS = {
    "labels": lambda ann: ann.reset(labels={"a": noise(900_000)}),
    "annotations": lambda ann: ann.post("/annotate", labels={"a": noise(900_000)}),
    "arguments": lambda ann: ann.call("no_such_tool", a=noise(900_000)),
    "answers": lambda ann: ann.call("submit", answer=noise(450_000)),
    "outputs": lambda ann: ann.call("bash", command="head -c 900000 /dev/urandom"),
}


@pytest.mark.parametrize("way", WAYS)
async def test_each_way_to_store_is_bounded_for_its_client_alone(small, way):
    ann, bob = Client(small, ANN), Client(small, BOB)
    for _ in range(7):
        await ann.reset()
        for _ in range(3):
            await WAYS[way](ann)
    assert 4 * MIB < stored(small) < 7 * MIB
    refusal = await ann.reset()
    assert (refusal.status_code, "client_mb" in refusal.text) == (507, True)
    assert (await bob.reset()).is_success


async def test_steps_at_a_shared_address_count_too(small):
    await (ann := Client(small, ANN)).reset()
    path = (await ann.post("/share")).json()["path"]
    for _ in range(12):
        params = {"name": "no_such_tool", "arguments": {"a": noise(900_000)}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = await small.http.post(path, json=call, headers=ANN)
    assert "client_mb" in reply.text
    assert stored(small) < 6 * MIB


async def test_files_that_are_kept_when_time_runs_out_count(start_server):
    server = await start_server(public=True, client_rate=1000, client_mb=1, episode_s=600)
    start = await (ann := Client(server, ANN)).reset()
    await ann.call("bash", command="head -c 2000000 /dev/urandom > large")
    episode = server.manager.live_episode(start.json()["metadata"]["trajectory_id"])
    episode.truncate("Time is up.")
    await episode.end_when_free()
    assert (await ann.reset()).status_code == 507


async def test_a_running_episode_earns_its_reward_whatever_its_client_has_stored(small):
    playing, filling = Client(small, ANN), Client(small, ANN)
    await playing.reset(task_id="sum-2")
    while (await filling.reset(labels={"a": noise(900_000)})).is_success:
        pass
    assert (await playing.reset()).status_code == 507
    for _ in range(8):
        step = await playing.call("bash", command="head -c 450000 /dev/urandom | base64; echo end")
        assert step.json()["observation"]["result"]["text"].strip().endswith("end")
    await playing.call("bash", command="echo 4 > total")
    assert (await playing.call("submit")).json()["reward"] == 1
    assert stored(small) < 7 * MIB


async def test_the_quota_comes_back_within_a_day(small, monkeypatch):
    ann = Client(small, ANN)
    while (await ann.reset(labels={"a": noise(900_000)})).is_success:
        pass
    monkeypatch.setattr(storage, "DAY_S", 1e-6)
    assert (await ann.reset()).is_success


async def test_no_client_can_use_up_the_others_snapshots(start_server):
    server = await start_server(public=True, client_rate=1000, snapshots_mb=30)
    statuses = []
    for client in (Client(server, ANN), Client(server, BOB)):
        await client.reset(task_id="sum-2")
        await client.call("bash", command="head -c 1200000 /dev/urandom > large; echo 4 > total")
        taken = await asyncio.gather(*(client.post("/snapshot") for _ in range(5)))
        statuses.append(sorted(response.status_code for response in taken))
        assert (await client.call("submit")).json()["reward"] == 1
    assert statuses == [[200, 200, 507, 507, 507]] * 2


async def test_a_space_has_quotas_whenever_strangers_can_reach_it(start_server, monkeypatch):
    status, asked = 404, asyncio.Queue()

    async def answer_as_the_hub(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            assert b"authorization" not in (await reader.readuntil(b"\r\n\r\n")).lower()
            writer.write(b"HTTP/1.1 %d -\r\nConnection: close\r\n\r\n" % status)
            asked.put_nowait(status)

    async def noticed():
        for _ in range(2):  # it asks again only after it has acted on an answer
            while await asked.get() != status:
                pass

    async def large_batch_fits():
        await noticed()
        clients = [Client(server, ANN) for _ in range(9)]
        started = [await client.reset() for client in clients]
        for client in clients:
            await client.post("/close")
        return all(response.is_success for response in started)

    async with await asyncio.start_server(answer_as_the_hub, "127.0.0.1", 0) as hub:
        monkeypatch.setenv("SPACE_HOST", f"http://127.0.0.1:{hub.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(space_privacy, "ASK_EVERY_S", 0.02)
        server = await start_server(public=True, client_rate=1000)
        assert await large_batch_fits()
        status = 200
        assert not await large_batch_fits()
