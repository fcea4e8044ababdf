"""Episodes that move between nodes through a store."""

import asyncio
import os

import pytest

from envserver.lake import Lake
from envserver.replication import replica
from envserver_client import AsyncEnv, EpisodeLostError
from tests.fleet.nodes import TOKEN
from tests.fleet.test_gateway import bash, live
from tests.waiting import eventually

pytestmark = pytest.mark.slow

WORK = "rm notes.txt; mkdir -p a/b; ln -s /etc/passwd a/link; echo 1 > a/b/c; chmod 000 a/b/c"
LOOK = "ls; readlink a/link; stat -c %a a/b/c"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def text_of(reply):
    return reply["observation"]["result"]["text"]


async def lose_a_step(nodes, client):
    start = (await client.send("reset", {"task_id": "sum-1"}))["metadata"]
    await client.call("bash", command=WORK)
    await client.call("count")
    await nodes.checkpoint(start)
    await client.call("bash", command="echo 2 > total")
    await client.call("count")
    await nodes.set_answering(nodes.holder(start), False)
    return start


async def play_across_a_loss(nodes, client):
    start = await lose_a_step(nodes, client)
    step = await client.call("bash", command=LOOK)
    notice, *lines = text_of(step).splitlines()
    assert "your 2 calls before this one" in notice
    assert lines == ["a", "/etc/passwd", "0"]
    assert (step["metadata"]["lost_steps"], step["metadata"]["step"]) == ([3, 4], 5)
    assert nodes.holder(step["metadata"]) is not nodes.holder(start)
    assert text_of(await client.call("count")).startswith("2 ")

    await client.call("bash", command="rm -r a; echo 2 > total")
    await nodes.checkpoint(step["metadata"])
    await nodes.set_answering(nodes.holder(step["metadata"]), False)
    assert text_of(await client.call("bash", command="ls")).split() == ["total"]
    ending = await client.call("submit")
    assert (ending["reward"], ending["metadata"]["lost_steps"]) == (1, [3, 4])


@pytest.mark.parametrize(
    "backend", ["namespace", "process", pytest.param("gvisor", marks=pytest.mark.exhaustive)]
)
async def test_it_goes_on_from_its_checkpoint_and_names_the_lost_steps(
    nodes, stock, store, backend
):
    await nodes.start(3, store, backend)
    await play_across_a_loss(nodes, await stock(nodes.url))


@pytest.mark.slow
async def test_the_same_through_a_bucket(nodes, stock, bucket):
    await nodes.start(3, bucket)
    await play_across_a_loss(nodes, await stock(nodes.url))


async def test_before_any_checkpoint_it_is_set_up_again(nodes, store):
    await nodes.start(2, store)
    start = (await nodes.post("/reset", task_id="sum-1"))["metadata"]
    session = {"session_id": start["session_id"]}
    await nodes.post("/step", action=bash("rm notes.txt"), **session)
    await nodes.set_answering(nodes.holder(start), False)
    step = await nodes.post("/step", action=bash("cat notes.txt"), **session)
    assert (text_of(step).split()[-1], step["metadata"]["lost_steps"]) == ("first", [1])

    await nodes.set_answering(nodes.holder(start), True)
    step = await nodes.post("/step", action=bash("echo x >> n; cat n"), **session)
    assert (text_of(step).split(), step["metadata"]["step"]) == (["x"], 3)


async def test_a_submission_that_follows_a_loss_is_unscored_and_not_wrong(nodes, stock, store):
    await nodes.start(2, store)
    client = await stock(nodes.url)
    await lose_a_step(nodes, client)
    ending = await client.call("submit")
    assert (ending["reward"], ending["metadata"]["status"]) == (None, "error")
    assert "step 3, 4" in ending["metadata"]["reason"]


async def test_a_step_in_flight_runs_once(nodes, stock, store):
    await nodes.start(2, store)
    client = await stock(nodes.url)
    start = (await client.send("reset"))["metadata"]
    stepping = asyncio.create_task(client.call("bash", command="echo x >> n; sleep 1.5; cat n"))
    await asyncio.sleep(0.2)
    await nodes.set_answering(nodes.holder(start), False)
    step = await stepping
    assert (text_of(step).split(), step["metadata"]["step"]) == (["x"], 1)


@pytest.mark.parametrize("is_cleared_away", [False, True])
async def test_a_node_that_returns_cannot_write_to_what_has_moved(nodes, store, is_cleared_away):
    await nodes.start(2, store)
    start = (await nodes.post("/reset", task_id="sum-1"))["metadata"]
    old, session = nodes.holder(start), {"session_id": start["session_id"]}
    await nodes.set_answering(old, False)
    submit = {"tool_name": "submit", "arguments": {"answer": "wrong"}}
    ending = await nodes.post("/step", action=submit, **session)
    (new,) = set(nodes.all) - {old}
    if is_cleared_away:
        await (await new.manager.replicator.registry.read(start["trajectory_id"])).delete()

    submit["arguments"]["answer"] = "2"
    refusal = await nodes.http.post(f"{old.url}/step", json={"action": submit, **session})
    assert (ending["reward"], refusal.json()["code"]) == (0, "UNAVAILABLE")
    assert old.manager.journal.files_that_count() == []
    await eventually(lambda: not list(old.manager.data.glob("episodes/*")))
    await old.manager.sweep()
    assert old.manager.journal.files() == []
    with Lake(new.manager.data) as lake:
        assert [row["reward"] for row in lake.episodes()] == [0]


async def test_a_drained_node_hands_over_with_nothing_lost(nodes, stock, store):
    await nodes.start(2, store)
    old, new = nodes.all
    await nodes.set_answering(new, False)
    env, client = await nodes.client(), await stock(nodes.url)
    await env.reset(task_id="sum-1")
    await client.send("reset", {"task_id": "sum-1"})
    await client.call("bash", command="echo 2 > total")
    await nodes.set_answering(new, True)
    stepping = asyncio.ensure_future(env.call("bash", command="sleep 1.5; echo 2 > total"))
    await asyncio.sleep(0.2)
    await nodes.http.post(f"{old.url}/member/drain")
    assert (await stepping).observation.result.exit_code == 0
    await eventually(lambda: old.manager.is_drained)
    ours, theirs = await env.finish(), await client.call("submit")
    assert (ours.reward, theirs["reward"]) == (1, 1)
    assert "lost_steps" not in {**ours.metadata, **theirs["metadata"]}
    assert new.manager.stats()["ended"]["submitted"] == 2


async def test_a_snapshot_and_its_forks_outlive_their_node(nodes, store):
    await nodes.start(3, store)
    env, fork = await nodes.client(), await nodes.client()
    first = nodes.holder((await env.reset(task_id="sum-1")).metadata)
    await env.call("bash", command="echo 2 > total")
    snapshot = await env.snapshot()
    await nodes.set_answering(first, False)
    start = await fork.reset(snapshot=snapshot)
    assert len(start.metadata["history"]) == 1
    await nodes.set_answering(nodes.holder(start.metadata), False)
    await fork.call("wait", seconds=1)  # its silence makes the client ask the gateway
    ending = await fork.call("submit")
    assert ending.reward == 1
    assert nodes.holder(ending.metadata) not in (first, nodes.holder(start.metadata))


async def test_a_dead_nodes_episodes_reach_the_lake_and_the_store_empties(nodes, store):
    await nodes.start(2, store, lease_s=1)
    dead, alive = nodes.all
    await nodes.set_answering(alive, False)
    async with AsyncEnv(nodes.url, token=TOKEN) as env:
        await env.reset(task_id="sum-1")
        await env.call("submit", answer="2")
        await env.reset(task_id="sum-2")
        await nodes.set_answering(alive, True)
        await nodes.set_answering(dead, False)
        await eventually(lambda: len(alive.manager.journal.confirmed.older_than(0)) == 2)
        with Lake(alive.manager.data) as lake:
            lake.compact()
            assert {(row["status"], row["reward"]) for row in lake.episodes()} == {
                ("submitted", 1),
                ("abandoned", None),
            }
        # Not rglob, which fails if a folder is deleted under it.
        await eventually(lambda: not any(files for _, _, files in os.walk(store)))
    await eventually(lambda: live(nodes) == [0, 0])


async def test_no_score_is_given_that_the_store_has_not_taken(nodes, store, monkeypatch):
    monkeypatch.setattr(replica, "RETRY_FOR_S", 0.2)
    await nodes.start(1, store)
    env, journal = await nodes.client(), nodes.all[0].manager.journal
    await env.reset(task_id="sum-1")
    (store / "episodes").rename(store / "away")
    (store / "episodes").touch()
    with pytest.raises(EpisodeLostError, match="Cannot use the store"):
        await env.call("submit", answer="2")
    assert journal.files_that_count() == []
    (store / "episodes").unlink()
    (store / "away").rename(store / "episodes")
    assert (await env.finish()).reward == 1
    assert len(journal.files_that_count()) == 1
