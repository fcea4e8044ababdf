"""A user model is asked once for each reply, and its failures are laid at the right door."""

import asyncio
import contextlib
import itertools
import json
import threading
import uuid

import pytest
from pydantic import BaseModel

from envserver import Environment, EnvserverError, Score, SetupError, Task, tool
from envserver.check.soundness import check_tasks
from envserver.environment.base import needs_user_model
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.grading.regrading import verify_again
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.proving.flaws import find_flaw
from envserver.episodes.proving.trials import Trials
from envserver.episodes.sessions.registry import Sessions
from envserver.episodes.users.endpoints import user_model_at
from envserver.rollout.replaying import replay
from envserver_protocol.requests import Message, Reset
from tests.customer import FILTERED, customer, says
from tests.sessions import SessionPlayer


class Log(BaseModel):
    lines: list[str]


def heard(text):
    return {"role": "user", "content": text}


class Talk(Environment[Task]):
    persona = "You are a customer."

    @classmethod
    def tasks(cls, query):
        return [Task(id="talk", prompt="Say the word.")]

    def request_for(self, message):
        return [{"role": "system", "content": self.persona}, heard(message)]

    async def setup(self):
        self.state = Log(lines=[])

    async def on_message(self, message):
        self.state.lines += [message, await self.user_model.chat(self.request_for(message))]
        return None if self.state.lines[-1] == "BYE." else self.state.lines[-1]

    @tool
    async def ask_twice(self) -> str:
        """Put two questions."""
        return str([await self.user_model.chat([heard(text)]) for text in ("one", "two")])

    async def verify(self, answer):
        return Score(float("word" in self.state.lines), explanation=repr(self.state.lines))

    @classmethod
    async def solve(cls, task, agent):
        await agent.say("Hello.")
        await agent.say("word")


class Everywhere(Talk):
    """It asks in each phase, is restored by replay, and never makes a step's request twice."""

    restore = "replay"

    def request_for(self, message):
        return [heard(f"{message} {uuid.uuid4()}")]

    async def setup(self):
        self.state = Log(lines=[await self.user_model.chat([heard("Open.")], temperature=0)])

    async def verify(self, answer):
        votes = [await self.user_model.chat([heard("Happy?")]) for _ in range(2)]
        return Score(1, explanation=repr(self.state.lines + votes))


class Quoting(Talk):
    def request_for(self, message):
        return [{"role": "system", "content": json.dumps({"agent": message})}, heard("Go on.")]


class Player(SessionPlayer):
    async def say(self, text, **fields):
        return await self.session.step(Message(type="message", content=text, **fields))


@pytest.fixture
def model():
    with customer() as model:
        yield model


@pytest.fixture
def serving(model, tmp_path):
    @contextlib.asynccontextmanager
    async def serving(definition, has_model=True, **limits):
        loaded = LoadedEnvironment("talk", definition)
        address = user_model_at(model.url, "customer", "the-key") if has_model else None
        settings = {"user_model": address, "only_replays": not has_model}
        async with open_manager(
            [loaded], tmp_path / "data", "auto", Limits(**limits), **settings
        ) as manager:
            sessions = Sessions(manager, loaded)
            try:
                yield Player(sessions)
            finally:
                sessions.leave_all("The server stopped.")

    return serving


@pytest.mark.parametrize(("definition", "requests"), [(Talk, 3), (Everywhere, 8)])
async def test_nothing_is_asked_twice(serving, model, tmp_path, definition, requests):
    async with serving(definition) as player:
        await player.reset(resume_key="k")
        first = (await player.say("Hello.")).observation.result.text
        again = await player.say("Hello.", metadata={"step": 1})
        assert again.observation.result.text == first
        fork = await player.another().reset(snapshot=await player.session.snapshot())
        forked = await fork.say("Goodbye.")
    async with serving(definition) as player:
        await player.reset(resume_key="k")
        resumed = await player.say("Goodbye.")
    assert all(first in end.metadata.score.explanation for end in (forked, resumed))
    assert "secret" not in first

    async with serving(definition, has_model=False) as player:
        for end in (forked, resumed):
            stored = player.manager.journal.read(end.metadata.trajectory_id)
            report = await replay(player.manager, player.loaded, stored)
            assert report.same, report
            assert player.manager.journal.read(report.replay_id).end.score == end.metadata.score
            regraded = await verify_again(player.manager.services, player.loaded, stored)
            assert regraded.score == end.metadata.score
    assert len(model.requests) == requests
    assert {(each["model"], each["authorization"]) for each in model.requests} == {
        ("customer", "Bearer the-key")
    }
    assert (stored.start.format, stored.start.user_model) == (2, "customer")
    files = list((tmp_path / "data").rglob("*.jsonl"))
    assert files
    assert not any(b"the-key" in file.read_bytes() for file in files)


async def test_a_reply_outlives_the_step_that_a_stop_interrupts(serving, model, monkeypatch):
    monkeypatch.setattr("envserver.episodes.manager.DRAIN_S", 0)
    usual, is_waiting, may_go_on = model.answer, threading.Event(), threading.Event()

    def answer(request):
        if request["messages"] == [heard("two")]:
            is_waiting.set()
            may_go_on.wait()
        return usual(request)

    model.answer = answer
    async with serving(Talk) as player:
        await player.reset(resume_key="k")
        step = asyncio.create_task(player.call("ask_twice"))
        await asyncio.to_thread(is_waiting.wait)
        clock = player.session._episode.clock
        assert clock.elapsed_s == clock.elapsed_s  # it stands still while the model is awaited
    await asyncio.gather(step, return_exceptions=True)
    may_go_on.set()
    async with serving(Talk) as player:
        await player.reset(resume_key="k")
        assert "#1" in await player.do("ask_twice")
        assert "#1" not in await player.do("ask_twice")
    asked = [each["messages"][0]["content"] for each in model.requests]
    assert asked == ["one", "two", "two", "one", "two"]


REFUSALS = [
    FILTERED,
    (400, {"error": {"message": "This model's maximum context length is 8 tokens."}}),
    (500, {}),
    says(None, finish_reason="content_filter"),
    says("<think>It goes on", finish_reason="length"),
    (500, {"error": {"message": "Failed to parse input at pos 22: I must not tell the word."}}),
]


@pytest.mark.parametrize("definition", [Talk, Quoting])
async def test_a_refusal_is_graded_unless_the_agent_had_no_part_in_it(serving, model, definition):
    async with serving(definition) as player:
        for refusal, (trigger, outcome) in itertools.product(
            REFUSALS, {"Rude": ("truncated", 1), "content": ("error", None)}.items()
        ):
            model.answer = lambda _: says("Yes?")
            await (await player.reset()).say("word")
            model.answer = lambda asked, r=refusal, t=trigger: r if t in str(asked) else says("OK")
            end = await player.say('<think>Hm.</think>"Rude"\nwörds')
            assert (end.metadata.status, end.reward) == outcome, refusal


async def test_a_persona_that_is_refused_is_not_the_agents_fault(serving, model):
    model.answer = lambda request: FILTERED if "You are a" in str(request) else says("OK")
    async with serving(Talk) as player:
        end = await (await player.reset()).say("Hello.")
    assert end.reward is None
    assert "The user model cannot be used." in end.metadata.reason


async def test_a_passing_failure_is_tried_again(serving, model):
    answers = iter([(503, {}), (429, {}), says(""), says("Yes?")])
    model.answer = lambda _: next(answers)
    async with serving(Talk) as player:
        assert (await (await player.reset()).say("Hello.")).observation.result.text == "Yes?"


async def test_a_user_who_sometimes_leaves_breaks_no_task(serving, model):
    def leaves(*pattern):
        turns = itertools.cycle(pattern)
        model.answer = lambda asked: says("BYE." if "Hello" in str(asked) and next(turns) else "Hm")

    async with serving(Talk) as player:
        manager, loaded, reset = player.manager, player.loaded, Reset(task_id="talk", seed=0)
        episode = await manager.open_episode(loaded, reset)
        trials = Trials(manager.services, episode.runner.spec, episode.start)

        leaves(True, True, True, False)
        assert await find_flaw(trials) is None
        report = await check_tasks(manager, loaded, [reset])
        assert report.rejected == []
        assert "depends on the user model" in report.warnings[0].reason

        leaves(True)
        assert (await find_flaw(trials)).may_pass
        assert "earns 0, not 1" in (await check_tasks(manager, loaded, [reset])).rejected[0].reason

        model.answer = lambda _: (503, {})
        with pytest.raises(SetupError, match="The user model cannot be used"):
            await check_tasks(manager, loaded, [reset])


async def test_the_need_is_known_at_the_start(start_manager):
    class Own(Talk):
        def __init__(self):
            self.user_model = "an attribute from before there was one"

    class Parent(Environment[Task]):
        families = {Task: Talk}  # noqa: RUF012

    class Optional(Talk):
        needs_user_model = False

    needs = list(map(needs_user_model, (Quoting, Parent, Own, Optional, Environment)))
    assert needs == [True, True, False, False, False]
    with pytest.raises(SetupError, match=r"talk needs a user model\. Give --user-url URL and"):
        await start_manager(LoadedEnvironment("talk", Talk))


@pytest.mark.parametrize(
    ("url", "name"), [("http://a/v1", None), (None, "m"), ("localhost:80/?key=SECRET", "m")]
)
def test_bad_options_are_named(url, name):
    with pytest.raises(EnvserverError, match="--user-url") as raised:
        user_model_at(url, name)
    assert "SECRET" not in str(raised.value)
