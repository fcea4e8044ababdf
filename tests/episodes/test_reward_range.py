"""Scores in a declared range reach the trainer between 0 and 1."""

import pytest
from pydantic import BaseModel

from envserver import Environment, Score, Task, tool
from envserver.check.soundness import check_tasks
from envserver.environment.errors import DefinitionError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import StartError
from envserver_protocol.requests import CallTool, Reset

PARS = {"top": {}, "zero": {"reference_reward": 0}, "one": {"reference_reward": 1}}


class Points(BaseModel):
    total: float = 0


class Game(Environment[Task]):
    reward_range = (-10, 30)

    @classmethod
    def tasks(cls, query):
        pars = PARS | {"beyond": {"reference_reward": 31}}
        return [Task(id=name, prompt="Play.", **par) for name, par in pars.items()]

    async def setup(self):
        self.state = Points()

    @tool
    def win(self, points: float) -> str:
        """Win some points."""
        self.state.total += points
        return "Won."

    def earned(self):
        return self.state.total

    async def verify(self, answer):
        return Score(self.state.total, {"own": 2})


GAME = LoadedEnvironment("game", Game)


async def play(manager, task_id, *points):
    episode = await manager.open_episode(GAME, Reset(task_id=task_id))
    calls = [CallTool(tool_name="win", arguments={"points": each}) for each in points]
    return [*[await episode.step(call) for call in calls], await episode.finish()]


async def test_scores_step_rewards_and_references_are_mapped(start_manager):
    manager = await start_manager(GAME)
    replies = await play(manager, "top", 10, -4, 14)
    assert [each.reward for each in replies] == pytest.approx([0.5, -0.1, 0.35, 0])
    score = replies[-1].metadata.score
    assert (score.reward, score.parts) == (0.75, {"own": 2, "raw_reward": 20})

    for task_id, least in {"top": 30, "zero": 0, "one": 1}.items():
        assert (await play(manager, task_id, least))[-1].metadata.success is True
        assert (await play(manager, task_id, least - 0.5))[-1].metadata.success is False


async def test_what_is_outside_the_range_is_named(start_manager):
    manager = await start_manager(GAME)
    end = (await play(manager, "top", 31))[-1]
    assert end.reward is None
    assert "31.0 is outside the `reward_range`, -10 to 30" in end.metadata.reason
    with pytest.raises(StartError, match=r"`reference_reward` 31\. It must be above -10"):
        await play(manager, "beyond")


@pytest.mark.parametrize(("points", "is_sound"), [(0, True), (1, False)])
async def test_check_lets_idling_score_0_and_no_cheat_more(start_manager, points, is_sound):
    class Solved(Game):
        cheats = {"beg": lambda task, agent: agent.call("win", points=points)}  # noqa: RUF012

        @classmethod
        async def solve(cls, task, agent):
            await agent.call("win", points=30)

    manager = await start_manager(loaded := LoadedEnvironment("game", Solved))
    assert (await check_tasks(manager, loaded, [Reset(task_id="top")])).valid == is_sound


@pytest.mark.parametrize("given", [(1, 1), (1, 0), (0, float("inf")), 5, ("0", "1"), (0, 1, 2)])
def test_a_range_that_is_none_is_refused(given):
    with pytest.raises(DefinitionError, match=r"Odd\.reward_range must be two finite numbers"):
        type("Odd", (Game,), {"reward_range": given})
