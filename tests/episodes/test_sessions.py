import asyncio
import random

import pytest

from envserver.environment.errors import UnknownTaskError
from envserver.episodes.errors import CapacityError, UnknownSessionError
from envserver.episodes.sessions.registry import Sessions
from envserver_protocol.requests import CallTool, Reset
from tests.sums import SUMS
from tests.waiting import eventually, nothing_left

COUNT = CallTool(tool_name="count")


@pytest.fixture
def start(start_manager):
    async def start(**limits):
        return Sessions(await start_manager(SUMS, **limits), SUMS)

    return start


async def reset(sessions, **arguments):
    with sessions.hold(sessions.create()) as session:
        await session.reset(Reset(**arguments))
        return session


async def test_a_session_that_is_held_outlives_its_lease_and_then_expires(start):
    sessions = await start(lease_s=0.05)
    with sessions.hold(sessions.create()) as session:
        await session.reset(Reset())
        await asyncio.sleep(0.3)
        assert not (await session.step(COUNT)).done
    await nothing_left(sessions.manager)
    assert "lease of 0.05 s expired" in sessions.manager.journal.read("last").end.reason
    with pytest.raises(UnknownSessionError, match="--lease"), sessions.hold(session.id):
        pass


async def test_a_lease_renewed_as_it_expires_is_either_renewed_or_gone(start):
    sessions = await start(lease_s=0.2)
    dice = random.Random(0)
    renewals = 0

    async def renew_until_gone():
        nonlocal renewals
        session = await reset(sessions)
        while True:
            await asyncio.sleep(dice.uniform(0.12, 0.22))
            try:
                with sessions.hold(session.id):
                    assert (await session.step(COUNT)).metadata.status == "running"
                renewals += 1
            except UnknownSessionError:
                return

    await asyncio.gather(*(renew_until_gone() for _ in range(60)))
    await nothing_left(sessions.manager)
    assert renewals > 0
    assert (len(sessions), sessions.manager.stats()["ended"]["abandoned"]) == (0, 60)


async def test_a_reset_at_capacity_reuses_the_sessions_own_slot(start):
    sessions = await start(max_episodes=1)
    session = await reset(sessions)
    await session.step(COUNT)
    await session.reset(Reset())
    assert (await session.step(COUNT)).observation.result.text.startswith("1 ")


async def test_a_bad_reset_leaves_the_episode_running(start):
    session = await reset(await start())
    with pytest.raises(UnknownTaskError):
        await session.reset(Reset(task_id="absent"))
    assert not (await session.step(COUNT)).done


async def test_the_queue_is_first_come_first_served(start):
    sessions = await start(max_episodes=1)
    holder = await reset(sessions)
    waiting = [asyncio.create_task(reset(sessions)) for _ in range(3)]
    await eventually(lambda: sessions.manager.stats()["queued"] == 3)
    for next_in_line in waiting:
        assert not next_in_line.done()
        await holder.finish()
        holder = await next_in_line


async def test_a_wait_that_is_too_long_is_refused_by_the_name_of_the_limit(start):
    sessions = await start(max_episodes=1, wait_s=0.05)
    await reset(sessions)
    with pytest.raises(CapacityError, match="--max-episodes"):
        await reset(sessions)
    assert sessions.manager.stats()["queued"] == 0


@pytest.mark.parametrize("turns", [0, 1, 2, 3, 5, 8, 20, 200])
async def test_closing_during_a_reset_leaves_nothing_and_loses_no_slot(start, turns):
    sessions = await start(max_episodes=1)
    with sessions.hold(sessions.create()) as session:
        resetting = asyncio.create_task(session.reset(Reset()))
        for _ in range(turns):
            await asyncio.sleep(0)
        await sessions.close_and_wait(session.id)
        await asyncio.gather(resetting, return_exceptions=True)
    await nothing_left(sessions.manager)
    await reset(sessions)


async def test_a_seed_always_gives_the_same_task_and_none_is_recorded_as_one(start):
    sessions = await start()

    async def state_after(**arguments):
        return await (await reset(sessions, **arguments)).state()

    unseeded = await state_after()
    assert (await state_after(seed=unseeded.seed)).task_id == unseeded.task_id
    chosen = [(await state_after(seed=n, split="test")).task_id for n in range(3)]
    assert chosen == ["sum-6", "sum-7", "sum-6"]
