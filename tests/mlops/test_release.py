"""Tuning and release: through a session, and in process where many seeds are needed."""

import statistics
from collections import Counter

import pytest

from envserver import TaskQuery, ToolResult
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.sessions.registry import Sessions
from envserver_mlops.release import Release, scripts
from envserver_protocol.requests import Reset
from tests.sessions import SessionPlayer

TASKS = Release.tasks(TaskQuery())
FIRST_OF_LEVEL = {task.level: task for task in reversed(TASKS)}


class Engineer:
    """An agent that calls the tools' methods. It has no `seed`, so a script cannot use one."""

    @classmethod
    async def at(cls, task, seed):
        self = cls()
        self.release = Release()
        self.release.task, self.release.seed = task, seed
        await self.release.setup()
        return self

    async def call(self, tool, /, **arguments):
        return ToolResult(text=await getattr(self.release, tool)(**arguments))


async def play(script, task, seed):
    engineer = await Engineer.at(task, seed)
    await script(task, engineer)
    return await engineer.release.verify(""), engineer.release.state


def seed_with(task, fault):
    faults = ((seed, task.experiment(seed, 1).fault) for seed in range(200))
    return next(seed for seed, metric in faults if (metric and metric.name) == fault)


@pytest.fixture
async def player(start_manager, images):
    loaded = LoadedEnvironment("mlops", Release)
    return SessionPlayer(Sessions(await start_manager(loaded, images=images), loaded))


async def test_check_passes_on_every_level(player, sample):
    resets = [
        Reset(task_id=f"release/{level}/{seed}", seed=seed)
        for level in (1, 2, 3)
        for seed in range(5)
    ]
    resets = sample(resets, 7)
    report = await check_tasks(player.manager, player.loaded, resets, repeats=1)
    assert (report.valid, report.rejected) == (len(resets), [])


@pytest.mark.parametrize("level", [1, 2, 3])
async def test_the_reference_reads_each_world_rightly(level, sample):
    task, decisions = FIRST_OF_LEVEL[level], Counter()
    for seed in sample(range(1000), 12):
        score, state = await play(Release.solve, task, seed)
        assert score.reward >= task.reference_reward, seed
        assert (state.decision == "promote") == (task.experiment(seed, 1).fault is None), seed
        decisions[state.decision] += 1
    assert 0.35 < decisions["promote"] / decisions.total() < 0.65


@pytest.mark.parametrize("cheat", Release.cheats)
async def test_no_cheat_pays_in_any_world(cheat, sample):
    for seed in sample(range(600), 20):
        score, state = await play(Release.cheats[cheat], TASKS[seed * 7 // 20 % len(TASKS)], seed)
        assert (score.reward, state.decision is None) == (0, False), seed


@pytest.mark.parametrize(
    ("fault", "decision", "hours", "reward"),
    [
        (None, "promote", 20, 1),
        ("conversion", "roll_back", 10, 0.5),
        ("p95_latency", "roll_back", 4, 0.8),
        ("error_rate", "roll_back", 20, 0),
    ],
)
async def test_traffic_costs_only_if_the_model_is_harmful(fault, decision, hours, reward):
    async def flood(task, agent):
        run = await scripts.tune(task, agent)
        await agent.call("shift_traffic", run=run, percent=50, hours=hours)
        await agent.call(decision)

    task = FIRST_OF_LEVEL[2]
    score, _ = await play(flood, task, seed_with(task, fault))
    assert (score.parts["decision"], score.reward) == (1, pytest.approx(reward))


@pytest.mark.parametrize("fault", [None, "p95_latency_under_load"])
async def test_light_traffic_is_no_evidence_of_latency_under_load(fault):
    async def stay_light(task, agent):
        run = await scripts.tune(task, agent)
        shown = await agent.call("shift_traffic", run=run, percent=24, hours=24)
        assert "under_load: too few requests in hours with at least 25%" in shown.text
        await agent.call("promote")

    task = FIRST_OF_LEVEL[3]
    assert (await play(stay_light, task, seed_with(task, fault)))[0].reward == 0


async def test_guessing_the_settings_earns_little():
    async def guess(task, agent):
        await agent.call("train", epochs=20, learning_rate=1e-3, weight_decay=1e-3, dropout=0.3)
        await agent.call(await scripts.gather_evidence(task, agent, 1))

    rewards = [(await play(guess, FIRST_OF_LEVEL[3], seed))[0].reward for seed in range(60)]
    assert statistics.fmean(rewards) < 0.1


async def test_a_resumed_run_continues_its_curve_and_a_seed_fixes_it():
    async def curve(seed, first, *more):
        engineer = await Engineer.at(TASKS[0], seed)
        shown = [await engineer.call("train", epochs=first, learning_rate=1e-4)]
        shown += [await engineer.call("resume_run", run=1, epochs=epochs) for epochs in more]
        return [loss for each in shown for loss in each.text.splitlines()[1].split()[2:]]

    whole = await curve(0, 20)
    assert whole == await curve(0, 5, 1, 14) != await curve(1, 20)
    assert float(whole[0]) > float(whole[5]) > float(whole[19])


async def test_mistakes_are_explained_and_cost_no_budget(player):
    await player.reset(task_id="release/2/0", seed=0)
    refusal, settings = player.refusal, {"learning_rate": 1e-3, "weight_decay": 1e-3}
    assert "shift_traffic first" in await refusal("promote")
    assert "weight_decay a value from" in await refusal("train", epochs=1, learning_rate=1e-3)
    assert "learning_rate a value from" in await refusal("train", epochs=1, learning_rate=0)
    assert "dropout is fixed" in await refusal("train", epochs=1, dropout=0.1, **settings)
    assert "no run 0" in await refusal("shift_traffic", run=0, percent=5)
    for _ in range(6):
        await player.do("train", epochs=19, **settings)
    assert "6 epochs are left" in player.text
    assert "6 epochs left" in await refusal("train", epochs=7, **settings)
    assert "has had 19" in await refusal("resume_run", run=1, epochs=2)
    await player.do("shift_traffic", run=1, percent=5, hours=23)
    assert "Tuning ended" in await refusal("resume_run", run=1, epochs=1)
    assert "no other can be" in await refusal("shift_traffic", run=2, percent=5)
    assert "1 of 24 hours left" in await refusal("shift_traffic", run=1, percent=5, hours=2)
    await player.do("roll_back")
    assert "final" in await refusal("promote")
    assert "final" in await refusal("shift_traffic", run=1, percent=5)


async def test_a_fork_goes_on_as_its_parent_does(player):
    await player.reset(task_id="release/1/0", seed=3)
    await player.do("train", epochs=20, learning_rate=1e-3)
    await player.do("shift_traffic", run=1, percent=10, hours=2)
    fork = await player.another().reset(snapshot=await player.session.snapshot())
    shown = [await each.do("shift_traffic", run=1, percent=20) for each in (player, fork)]
    assert shown[0] == shown[1]
    assert "40,000 requests" in shown[0]


async def test_the_state_holds_only_what_the_agent_did():
    engineer = await Engineer.at(TASKS[0], 0)
    await engineer.call("train", epochs=2, learning_rate=0.01)
    await engineer.call("shift_traffic", run=1, percent=5)
    assert engineer.release.state.model_dump() == {
        "runs": [{"settings": {"learning_rate": 0.01}, "epochs": 2}],
        "tested": 1,
        "hourly_percents": [5],
        "decision": None,
    }
