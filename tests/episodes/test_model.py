"""Random histories of steps, parking, forks, detaching, restarts, expiry and injected errors.

Each is checked against a model: an episode is a state, the lines in one file, and a counter that
its environment keeps in a plain attribute.
"""

import asyncio
import contextlib
import random
from collections import Counter
from dataclasses import dataclass, field, replace

import pytest

from envserver import tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes import lifecycle
from envserver.episodes.errors import (
    ExpiredError,
    OutOfTurnError,
    StepConflictError,
    UnknownSessionError,
)
from envserver.episodes.lifecycle import Lifecycle, State
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.sessions.registry import Sessions
from envserver.sandbox import SandboxBrokenError, SandboxError
from envserver_protocol.requests import CallTool, Reset
from tests.sums import Sums
from tests.waiting import eventually

MOVES = 150
ERRORS = {
    "bug": KeyError,
    "timeout": TimeoutError,
    "host": SandboxError,
    "broken": SandboxBrokenError,
}


class Faulty(Sums):
    tally = 0
    is_grading_held = False

    @tool
    def tick(self) -> str:
        """Count outside `state`."""
        self.tally += 1
        return str(self.tally)

    @tool
    def fail(self, kind: str) -> str:
        """Raise an error."""
        raise ERRORS[kind](kind)

    def has_next_step(self):
        return True

    async def next_step(self, answer):
        if answer == "deleted":
            await self.sandbox.read_file("deleted")
        if answer in ERRORS:
            raise ERRORS[answer](answer)

    async def verify(self, answer):
        while Faulty.is_grading_held:
            await asyncio.sleep(0.005)
        return await super().verify(answer or "6")


FAULTY = LoadedEnvironment("sums", Faulty)
# A last call, what the model reads of it, and the episode's status and reward.
ENDINGS = [
    ("submit", {"answer": "6"}, "Submitted.", "submitted", 1),
    ("submit", {"answer": "7"}, "Submitted.", "submitted", 0),
    ("submit", {"answer": "crash"}, "Submitted.", "error", None),
    ("submit", {"answer": "deleted"}, "No such file", "truncated", 0),
    ("submit", {"answer": "timeout"}, "The server failed.", "error", None),
    ("fail", {"kind": "host"}, "The server failed.", "error", None),
    ("fail", {"kind": "broken"}, "broken", "truncated", 1),
]


@dataclass(eq=False)
class Expected:
    reset: Reset
    most_steps: int
    state: State = State.READY
    calls: list = field(default_factory=list)
    """Each action, with its result."""
    lines: str = ""
    ticks: int = 0
    ending: tuple = ("running", 0)
    session: object = None

    def add(self, tool_name, arguments, result):
        number = {"step": len(self.calls) + 1}
        self.calls.append(
            (CallTool(tool_name=tool_name, arguments=arguments, metadata=number), result)
        )
        self.state = State.READY
        if len(self.calls) == self.most_steps:
            self.end("truncated", 1)

    def end(self, *ending):
        self.state, self.ending = State.ENDED, ending

    def check(self, reply, number):
        """A reply to that step, whether it is the first or a repeat."""
        is_last = self.state is State.ENDED and number == len(self.calls)
        result, error = reply.observation.result, reply.observation.error
        wanted = self.calls[number - 1][1]
        assert wanted in error.message if error else wanted == result.text
        assert (reply.done, reply.reward) == (is_last, self.ending[1] if is_last else 0)


class World:
    """Each move gives something true if it could be made."""

    def __init__(self, data, seed):
        self.data, self.dice = data, random.Random(seed)
        self.episodes, self.snapshots, self.made = [], [], Counter()
        self.stack = contextlib.AsyncExitStack()

    async def start(self):
        limits = Limits(steps=self.dice.choice([4, 100]))
        opening = open_manager([FAULTY], self.data, "auto", limits)
        self.manager = await self.stack.enter_async_context(opening)
        self.sessions = Sessions(self.manager, FAULTY)

    def connect(self):
        return self.stack.enter_context(self.sessions.hold(self.sessions.create(durable=False)))

    def pick(self, *states, attached=True):
        states = states or (State.READY, State.PARKED)
        fitting = [e for e in self.episodes if e.state in states and bool(e.session) == attached]
        return self.dice.choice(fitting) if fitting else None

    def check_states(self):
        for expected in self.episodes:
            if expected.session:
                episode = expected.session._episode
                assert (episode.state, episode.status) == (expected.state, expected.ending[0])
        in_slots = sum(each.state is State.READY for each in self.episodes)
        assert self.manager.limits.max_episodes - self.manager.services.capacity.free == in_slots

    async def enter(self, expected):
        session = self.connect()
        start = await session.reset(expected.reset)
        assert [past.action for past in start.metadata.history] == [c[0] for c in expected.calls]
        for number, past in enumerate(start.metadata.history, 1):
            expected.check(past, number)
        assert (start.metadata.status, start.reward) == expected.ending
        if expected.state is State.RELEASED:
            expected.state = State.READY if expected.ticks else State.PARKED
        elif expected.state is State.PARKED and expected.ticks:
            expected.state = State.READY  # a resume proves that its replay works
        expected.session = session

    async def send(self, expected):
        """Twice at once: the second arrives while the first is running."""
        action = expected.calls[-1][0]
        for reply in await asyncio.gather(*(expected.session.step(action) for _ in range(2))):
            expected.check(reply, action.step)

    async def reset(self):
        reset = Reset(task_id="sum-3", resume_key=f"k{len(self.episodes)}")
        self.episodes.append(Expected(reset, self.manager.limits.steps))
        await self.enter(self.episodes[-1])
        return True

    async def step(self):
        if expected := self.pick():
            expected.lines += f"{(word := self.dice.getrandbits(20))}\n"
            expected.add("bash", {"command": f"echo {word} >> log; cat log"}, expected.lines)
            await self.send(expected)
        return expected

    async def tick(self):
        if expected := self.pick():
            expected.ticks += 1
            expected.add("tick", {}, str(expected.ticks))
            await self.send(expected)
        return expected

    async def meet_a_bug(self):
        if expected := self.pick():
            kind = self.dice.choice(["bug", "timeout"])
            expected.add("fail", {"kind": kind}, f"failed with {ERRORS[kind].__name__}")
            await self.send(expected)
        return expected

    async def end(self):
        if expected := self.pick():
            *call, status, reward = self.dice.choice(ENDINGS)
            expected.add(*call)
            expected.end(status, reward)
            await self.send(expected)
            with pytest.raises(OutOfTurnError):
                await expected.session.step(CallTool(tool_name="tick"))
        return expected

    async def retry(self):
        expected = self.pick(State.READY, State.PARKED, State.ENDED)
        if expected and expected.calls:
            action = self.dice.choice(expected.calls)[0]
            expected.check(await expected.session.step(action), action.step)
            for number in (action.step, len(expected.calls) + 3):
                with pytest.raises(StepConflictError):
                    await expected.session.step(CallTool(tool_name="x", metadata={"step": number}))
        return expected and expected.calls

    async def disconnect(self):
        if expected := self.pick():
            self.sessions.leave(expected.session.id, "Cut.")
            expected.session = None
        return expected

    async def resume(self):
        expected = self.dice.choice(self.episodes) if self.episodes else None
        if expected and expected.ending == ("expired",):
            with pytest.raises(ExpiredError, match="expired"):
                await self.connect().reset(expected.reset)
        elif expected:
            older = expected.session
            await self.enter(expected)
            if older and expected.state is not State.ENDED:
                with pytest.raises(UnknownSessionError, match="newer connection"):
                    await older.step(CallTool(tool_name="tick"))
                self.sessions.leave(older.id, "It gave up.")
        return expected

    async def snapshot(self):
        if expected := self.pick():
            copy = replace(expected, calls=list(expected.calls))
            self.snapshots.append((await expected.session.snapshot(), copy))
        return expected

    async def fork(self):
        if self.snapshots:
            snapshot, parent = self.dice.choice(self.snapshots)
            reset = Reset(snapshot=snapshot, resume_key=f"k{len(self.episodes)}")
            fork = replace(parent, reset=reset, state=State.READY, calls=list(parent.calls))
            self.episodes.append(fork)
            await self.enter(fork)
        return self.snapshots

    async def park(self):
        if expected := self.pick():
            await expected.session._episode.park()
            expected.state = State.PARKED
        return expected

    async def restart(self):
        self.sessions.leave_all("The server stopped.")
        await self.stack.aclose()
        for expected in self.episodes:
            expected.session = None
            if expected.state is not State.ENDED:
                expected.state = State.RELEASED
        await self.start()
        return True

    async def restart_while_grading(self):
        if expected := self.pick():
            expected.add("submit", {"answer": "6"}, "Submitted.")
            expected.end("submitted", 1)
            episode, Faulty.is_grading_held = expected.session._episode, True
            try:
                submitting = asyncio.create_task(expected.session.step(expected.calls[-1][0]))
                await eventually(lambda: episode.state is State.GRADING)
                await self.restart()
            finally:
                Faulty.is_grading_held = False
            await asyncio.gather(submitting, return_exceptions=True)
            assert episode.state is State.RELEASED
            await self.enter(expected)
        return expected

    async def expire(self):
        """Every detached episode's lease runs out, by turning the clocks that it is held to."""
        if not self.pick(State.READY, State.PARKED, State.RELEASED, attached=False):
            return False
        for episode in self.manager._detached:
            self.manager._detached[episode] -= 1000
        for folder in self.data.glob("episodes/*"):
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                claimed = EpisodeDirectory.claim(folder)
                claimed.write_lease(0)
                claimed.unlock()
        self.manager._check_idle_episodes()
        if self.dice.random() < 0.5:
            await self.manager.sweep()
        for expected in self.episodes:
            if expected.state is not State.ENDED and not expected.session:
                expected.end("expired")
        return True


WEIGHTS = {"reset": 3, "step": 8, "tick": 1, "meet_a_bug": 1, "retry": 3, "end": 2.5}
WEIGHTS |= {"disconnect": 2, "resume": 6, "snapshot": 2, "fork": 2, "park": 3, "expire": 1}
WEIGHTS |= {"restart": 0.5, "restart_while_grading": 0.5}


@pytest.mark.parametrize("seed", range(4))
async def test_the_server_agrees_with_the_model(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("envserver.episodes.manager.DRAIN_S", 0)
    transitions, enter = set(), Lifecycle.enter

    def note_and_enter(self, state):
        transitions.add((self.state, state))
        enter(self, state)

    monkeypatch.setattr(Lifecycle, "enter", note_and_enter)
    world = World(tmp_path / "data", seed)
    await world.start()
    try:
        while sum(world.made.values()) < MOVES or len(world.made) < len(WEIGHTS):
            (move,) = world.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if await getattr(world, move)():
                world.made[move] += 1
                await world.manager.background.drain()
                world.check_states()
        await world.restart()
        await world.expire()
        await world.manager.sweep()
        assert list(tmp_path.glob("data/episodes/*")) == []
    finally:
        await world.stack.aclose()
    assert all(after in lifecycle.TRANSITIONS[before] for before, after in transitions)
    assert {after for _, after in transitions} == set(State) - {State.MOVED}
