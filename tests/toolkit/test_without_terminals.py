"""A host's lack of terminals never counts against the model."""

import httpx
import pytest
from fastapi import FastAPI

from envserver import Score, Task, tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import StartError
from envserver.sandbox.backends.launched import features
from envserver.server.task_routes import task_routes
from envserver.toolkit import StandardTools
from envserver_protocol.requests import CallTool, Reset


class Typing(StandardTools[Task]):
    """Make a file."""

    @classmethod
    def tasks(cls, query):
        return [Task(id="any", prompt="Go."), Task(id="named", prompt="Go.", tools=("terminal",))]

    @tool
    async def dial(self) -> str:
        """Open a terminal."""
        (await self.sandbox.spawn("true", tty=True)).close()
        return "Done."

    async def verify(self, answer):
        return Score(float((await self.sandbox.run("test -e made")).exit_code == 0))


class OnlyTyping(Typing):
    tool_sets = (("terminal",),)


class TypingVerifier(Typing):
    async def verify(self, answer):
        await self.dial()
        return Score(1)


@pytest.fixture
def reset(start_manager, monkeypatch):
    probe = features._probe
    monkeypatch.setattr(features, "_probe", lambda folder: probe(folder) | {"terminals": "gone"})

    async def reset(definition, task_id="any", **more):
        loaded = LoadedEnvironment("typing", definition)
        manager = await start_manager(loaded, backend="namespace")
        return await manager.open_episode(loaded, Reset(task_id=task_id, **more))

    return reset


async def test_the_tool_is_left_out_and_is_no_way_out_of_a_low_score(reset):
    episode = await reset(Typing)
    offered = (await episode.opening()).metadata.tools
    assert ("bash" in offered, "terminal" in offered) == (True, False)
    reply = await episode.step(CallTool(tool_name="terminal", arguments={}))
    assert reply.observation.error.error_type == "tool_not_found"
    assert (await episode.finish()).reward == 0


async def test_no_variety_shows_it(reset):
    shown_in = LoadedEnvironment("typing", Typing).shown_in
    variety = next(n for n in range(99) if "terminal" in [each.tool for each in shown_in(n)])
    shown = [each.tool for each in (await reset(Typing, variety=variety)).start.shown]
    assert ("bash" in shown, "terminal" in shown) == (True, False)


async def test_a_trainer_learns_that_from_the_list_of_tasks(start_manager):
    loaded, app = LoadedEnvironment("typing", Typing), FastAPI()
    manager = await start_manager(loaded)
    app.state.limits = manager.limits
    app.include_router(task_routes(loaded, manager.proofs, has_terminals=False))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        listed = (await client.post("http://server/tasks", json={})).json()["tasks"][0]["tools"]
    assert ("bash" in listed, "terminal" in listed) == (True, False)


@pytest.mark.parametrize(("definition", "task_id"), [(Typing, "named"), (OnlyTyping, "any")])
async def test_a_task_that_needs_it_is_refused(reset, definition, task_id):
    with pytest.raises(StartError, match=r"needs the tool `terminal`.*no terminals"):
        await reset(definition, task_id)


async def assert_ends_unscored(episode, name):
    reply = await episode.step(CallTool(tool_name=name, arguments={}))
    assert (reply.done, reply.reward) == (True, None)
    assert "no terminals" in reply.metadata.reason


async def test_a_verifiers_use_of_one_leaves_it_unscored(reset):
    await assert_ends_unscored(await reset(TypingVerifier), "submit")


async def test_an_environments_own_tool_ends_only_one_episode_unscored(reset):
    class Needed(Typing):
        """Every tool set has `dial`, since none names it."""

    class Spare(Typing):
        tool_sets = (("bash", "dial", "terminal"), ("bash",))

    for definition in (Needed, Spare):
        await assert_ends_unscored(await reset(definition), "dial")
    with pytest.raises(StartError, match=r"needs the tool `dial`.*no terminals"):
        await reset(Needed)
    episode = await reset(Spare)
    reply = await episode.step(CallTool(tool_name="dial", arguments={}))
    assert reply.observation.error.error_type == "tool_not_found"
    assert (await episode.finish()).reward == 0


async def test_a_task_whose_reference_types_is_unscored(reset, monkeypatch):
    class Solved(Typing):
        @classmethod
        async def solve(cls, task, agent):
            await agent.call("terminal", input="touch made")

    monkeypatch.setattr("envserver.tasks.choice.TaskChoice.needs_proof", True)
    reply = await (await reset(Solved)).finish()
    assert (reply.reward, reply.metadata.broken_task or False) == (None, False)
    assert "no terminals" in reply.metadata.reason
