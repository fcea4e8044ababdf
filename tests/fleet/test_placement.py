import asyncio
from collections import Counter

import pytest

from envserver.episodes.errors import CapacityError
from envserver.fleet.queue import Queue
from envserver.fleet.roster import Roster
from envserver_protocol.fleet import MemberStatus


def member(name, free, polls=1, slots=100, **more):
    return MemberStatus(id=name, site=name, free=free, slots=slots, polls=polls, **more)


def roster_of(*members):
    roster = Roster()
    roster.update(members)
    return roster


def take(roster, count, image=None):
    return Counter(each and each.status.id for each in map(roster.reserve_slot, [image] * count))


def test_slots_go_by_free_share_and_never_past_the_last():
    roster = roster_of(member("a", 100), member("b", 50), member("c", 90, draining=True))
    assert take(roster, 50) == {"a": 50}
    assert take(roster, 102) == {"a": 50, "b": 50, None: 2}


def test_a_slot_comes_back_only_once_its_client_has_arrived_or_is_long_overdue(monkeypatch):
    roster = roster_of(member("a", 1))
    roster.reserve_slot()
    for polls in (1, 2):
        roster.update([member("a", 1, polls)])
        assert roster.reserve_slot() is None
    roster.update([member("a", 1, polls=3, arrivals=1)])
    assert roster.reserve_slot()
    monkeypatch.setattr("envserver.fleet.roster.ARRIVAL_WITHIN_S", 0)
    roster.update([member("a", 1, polls=4, arrivals=1)])
    assert roster.reserve_slot()


def test_a_member_that_holds_the_image_is_preferred_until_it_is_full():
    roster = roster_of(*(member(str(n), 100) for n in range(50)), member("x", 3, images=["i"]))
    assert take(roster, 3, "i") == {"x": 3}
    assert not take(roster, 20, "i").keys() & {"x", None}


async def test_clients_take_turns_in_the_queue_and_one_that_leaves_is_skipped():
    roster, served = roster_of(member("a", 0)), []
    queue = Queue(roster, wait_s=30)

    async def wait(name):
        await queue.wait_for_slot(name[0], None)
        served.append(name)

    waiting = [asyncio.create_task(wait(name)) for name in ("a1", "a2", "a3", "b1", "b2", "c1")]
    await asyncio.sleep(0)
    waiting.pop(3).cancel()
    for polls in range(2, 7):
        await asyncio.sleep(0.01)
        roster.update([member("a", 1, polls, arrivals=polls)])
        queue.advance()
    await asyncio.gather(*waiting)
    assert (served, len(queue)) == (["a1", "b2", "c1", "a2", "a3"], 0)
    with pytest.raises(CapacityError, match="limit of 100"):
        await Queue(roster, wait_s=0.01).wait_for_slot("a", None)
