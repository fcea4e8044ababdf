"""Random histories of reset, step, retry, disconnect, resume, fork, restart and expiry.

Each is checked against a model of the right answers: an episode is the list of lines in one file.
"""

import asyncio
import contextlib
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from envserver.episodes.errors import (
    ExpiredError,
    OutOfTurnError,
    StepConflictError,
    UnknownSessionError,
)
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.recovery import cleanup
from envserver.episodes.sessions.registry import Sessions
from envserver.protocol.requests import CallTool, Reset
from tests.sums import SUMS
from tests.waiting import eventually

MOVES = 120


@dataclass(eq=False)
class Expected:
    reset: Reset
    lines: list = field(default_factory=list)
    state: str = "running"
    session: object = None


def action(number, word):
    arguments = {"command": f"echo {word} >> log; cat log"}
    return CallTool(tool_name="bash", arguments=arguments, metadata={"step": number})


def submit(number):
    return CallTool(tool_name="submit", arguments={"answer": "6"}, metadata={"step": number})


def shown(lines):
    return "".join(f"{line}\n" for line in lines)


class World:
    def __init__(self, data, seed):
        self.data, self.dice = data, random.Random(seed)
        self.episodes, self.snapshots, self.made = [], [], Counter()
        self.stack = contextlib.AsyncExitStack()

    async def start(self):
        opening = open_manager([SUMS], self.data, "auto", Limits())
        self.manager = await self.stack.enter_async_context(opening)
        self.sessions = Sessions(self.manager, SUMS)

    def connect(self):
        return self.stack.enter_context(self.sessions.hold(self.sessions.create(durable=False)))

    def pick(self, state="running", attached=True):
        fitting = [e for e in self.episodes if e.state == state and bool(e.session) == attached]
        return self.dice.choice(fitting) if fitting else None

    async def enter(self, expected):
        session = self.connect()
        start = await session.reset(expected.reset)
        texts = [past.observation.result.text for past in start.metadata.history]
        prefixes = [shown(expected.lines[: n + 1]) for n in range(len(expected.lines))]
        ended = expected.state == "submitted"
        assert texts == prefixes + ["Submitted."] * ended
        assert (start.done, start.reward) == (ended, ended)
        expected.session = session

    async def reset(self):
        self.episodes.append(Expected(Reset(task_id="sum-3", resume_key=f"k{len(self.episodes)}")))
        await self.enter(self.episodes[-1])
        return True

    async def step(self):
        if expected := self.pick():
            expected.lines.append(self.dice.getrandbits(20))
            call = action(len(expected.lines), expected.lines[-1])
            # Sent twice at once: the second arrives while the first is running.
            replies = await asyncio.gather(expected.session.step(call), expected.session.step(call))
            assert [reply.observation.result.text for reply in replies] == [
                shown(expected.lines)
            ] * 2
        return expected

    async def retry(self):
        expected = self.pick(self.dice.choice(["running", "submitted"]))
        if expected and expected.lines:
            number = self.dice.randint(1, len(expected.lines))
            reply = await expected.session.step(action(number, expected.lines[number - 1]))
            assert (reply.observation.result.text, reply.done) == (
                shown(expected.lines[:number]),
                False,
            )
            for wrong in (action(number, "other"), action(len(expected.lines) + 3, "gap")):
                with pytest.raises(StepConflictError):
                    await expected.session.step(wrong)
            return True
        return False

    async def end(self):
        if expected := self.pick():
            number = len(expected.lines) + 1
            for _ in range(2):
                reply = await expected.session.step(submit(number))
                assert (reply.reward, reply.done) == (1, True)
            with pytest.raises(OutOfTurnError):
                await expected.session.step(action(number + 1, "late"))
            expected.state = "submitted"
        return expected

    async def disconnect(self):
        if expected := self.pick():
            self.sessions.leave(expected.session.id, "Cut.")
            expected.session = None
            await asyncio.sleep(0)
        return expected

    async def resume(self):
        expected = self.dice.choice(self.episodes) if self.episodes else None
        if expected and expected.state == "expired":
            with pytest.raises(ExpiredError, match="expired"):
                await self.connect().reset(expected.reset)
        elif expected:
            older = expected.session
            await self.enter(expected)
            if older and expected.state == "running":
                with pytest.raises(UnknownSessionError, match="newer connection"):
                    await older.step(action(len(expected.lines) + 1, "stale"))
                self.sessions.leave(older.id, "It gave up.")
        return expected

    async def snapshot(self):
        if expected := self.pick():
            self.snapshots.append((await expected.session.snapshot(), list(expected.lines)))
        return expected

    async def fork(self):
        if self.snapshots:
            snapshot, lines = self.dice.choice(self.snapshots)
            reset = Reset(snapshot=snapshot, resume_key=f"k{len(self.episodes)}")
            self.episodes.append(Expected(reset, list(lines)))
            await self.enter(self.episodes[-1])
        return self.snapshots

    async def park(self):
        if expected := self.pick():
            await expected.session._episode.park_if_quiet()
        return expected

    async def restart(self):
        self.sessions.leave_all("The server stopped.")
        await self.stack.aclose()
        for expected in self.episodes:
            expected.session = None
        await self.start()
        return True

    async def expire(self):
        """Every detached episode's lease runs out, by turning the clocks that it is held to."""
        if not self.pick(attached=False):
            return False
        await eventually(lambda: not self.sessions._closing)
        for episode in self.manager._detached:
            self.manager._detached[episode] -= 1000
        for home in self.data.glob("episodes/*"):
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                claimed = cleanup.EpisodeDirectory.claim(home)
                claimed.write_lease(0)
                claimed.unlock()
        self.manager._check_idle_episodes()
        await self.manager.background.drain()
        if self.dice.random() < 0.5:
            await self.manager.sweep()
        for expected in self.episodes:
            if expected.state == "running" and not expected.session:
                expected.state = "expired"
        return True


WEIGHTS = {"reset": 2, "step": 9, "retry": 3, "end": 1, "disconnect": 2, "resume": 6}
WEIGHTS |= {"snapshot": 2, "fork": 2, "park": 2, "restart": 0.7, "expire": 1}


@pytest.mark.parametrize("seed", range(4))
async def test_the_server_agrees_with_the_model(tmp_path, seed):
    world = World(tmp_path / "data", seed)
    await world.start()
    try:
        while sum(world.made.values()) < MOVES or len(world.made) < len(WEIGHTS):
            (move,) = world.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if await getattr(world, move)():
                world.made[move] += 1
        await world.restart()
        await world.expire()
        await world.manager.sweep()
        assert list(tmp_path.glob("data/episodes/*")) == []
    finally:
        await world.stack.aclose()
