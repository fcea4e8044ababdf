"""Jobs go on while there is room. What the host takes from an episode never earns it a 0."""

import asyncio

import pytest

from envserver.episodes import manager
from tests.episodes.restarting import UNSCORED, outcome
from tests.waiting import eventually

JOB = "(until [ -e go ]; do sleep 0.02; done; echo 6 > total) &"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (JOB, "touch go; until [ -s total ]; do sleep 0.02; done"),
        ("echo 6 > /dev/shm/total", "cp /dev/shm/total ."),
    ],
)
async def test_a_job_outlives_an_absence_while_there_is_room(host, before, after):
    await host.start(park_s=0.05, command_s=5)
    player = await host.reset(resume_key="k")
    await player.do("bash", command=before)
    host.sessions.leave(player.session.id, "Cut.")
    await asyncio.sleep(0.4)
    player = await host.reset(resume_key="k")
    assert await player.do("bash", command=after) == ""
    assert (await player.call("submit")).reward == 1


async def test_once_its_job_is_done_it_is_parked_and_graded_as_ever(host):
    await host.start(park_s=0.05)
    player = await host.reset(resume_key="k")
    await player.do("bash", command="(sleep 0.4; echo 7 > total) &")
    host.sessions.leave(player.session.id, "Cut.")
    await eventually(lambda: host.manager.stats()["episodes"] == 0)
    assert outcome(await (await host.reset(resume_key="k")).call("submit")) == ("submitted", 0)


async def test_an_episode_with_no_job_makes_way_first(host):
    await host.start(max_episodes=2)
    for key, command in (("busy", JOB), ("idle", "true")):
        await (player := await host.reset(resume_key=key)).do("bash", command=command)
        host.sessions.leave(player.session.id, "Cut.")
    await (await host.reset()).call("submit")
    assert await (await host.reset(resume_key="busy")).do("bash", command="true") == ""


@pytest.mark.parametrize(
    ("calls", "steps", "expected"),
    [
        ([("submit", {})], 9, UNSCORED),
        ([], 9, UNSCORED),
        ([("count", {})], 2, UNSCORED),
        ([("submit", {"answer": "6"})], 9, ("submitted", 1)),
        ([("count", {}), ("submit", {})], 9, ("submitted", 0)),
    ],
)
async def test_a_job_lost_in_a_restart_counts_only_once_the_agent_is_told(
    host, calls, steps, expected
):
    await host.start(steps=steps)
    await (await host.reset(resume_key="k")).do("bash", command=JOB)
    await host.stop()
    await host.start(steps=steps)
    player = await host.reset(resume_key="k")
    for name, arguments in calls:
        await player.call(name, **arguments)
    assert outcome(await player.session.finish()) == expected


@pytest.mark.parametrize(("steps", "expected"), [(1, UNSCORED), (9, ("submitted", 0))])
async def test_an_interrupted_last_step_leaves_it_unscored(host, monkeypatch, steps, expected):
    monkeypatch.setattr(manager, "DRAIN_S", 0)
    await host.start(steps=steps)
    player = await host.reset(resume_key="k")
    step = asyncio.create_task(player.call("wait", seconds=100))
    await eventually(lambda: player.session._episode.steps)
    await host.stop()
    await asyncio.gather(step, return_exceptions=True)
    await host.start(steps=steps)
    player = await host.reset(resume_key="k")
    assert outcome(player.start if player.start.done else await player.call("submit")) == expected


async def test_the_wait_for_a_slot_is_not_charged(host):
    await host.start(max_episodes=1)
    player = await host.reset()
    episode, capacity = player.session._episode, host.manager.services.capacity
    await episode.park_if_quiet()
    await capacity.take()
    step = asyncio.create_task(player.call("count"))
    await eventually(lambda: capacity.queued)
    assert episode.clock.elapsed_s == episode.clock.elapsed_s
    capacity.give_back()
    await step
    assert episode.clock.elapsed_s < episode.clock.elapsed_s


async def test_an_agent_cannot_escape_a_score_by_leaving_a_job(host):
    await host.start()
    parent = await host.reset()
    await parent.do("bash", command=JOB)
    fork = await host.reset(snapshot=await parent.session.snapshot())
    assert [(await each.call("submit")).reward for each in (parent, fork)] == [0, 0]
