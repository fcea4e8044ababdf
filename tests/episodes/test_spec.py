"""An episode keeps the limits and the rewards of its reset, wherever it goes on."""

import json

import pytest

from envserver import Score, Task
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import LabelError, ResumeError
from envserver.episodes.rewards import RewardSettings
from envserver.rollout.replaying import replay
from tests.episodes.restarting import outcome
from tests.sums import Sums

HALF_FOR_STEPS = RewardSettings(weights={"steps": 1}, budgets={"steps": 4})


class ShowsLimits(Sums):
    """Its reward is the memory of its verifier's sandbox, in units of 4 GiB."""

    async def verify(self, answer):
        hungry = Task(id="verifier", prompt="", limits={"memory_mb": 2048})
        async with self.fresh_sandbox(like=hungry) as sandbox:
            return Score(sandbox.limits.memory_mb / 4096, {"agent": self.sandbox.limits.memory_mb})


SHOWS_LIMITS = LoadedEnvironment("sums", ShowsLimits)


async def going_on(host, how, **settings):
    """An episode of the running server, after one step, on another with these settings."""
    first = await host.reset(resume_key="k")
    await first.do("bash", command="echo 6 > total")
    snapshot = await first.session.snapshot()
    await host.restart(**settings)
    return await host.reset(**{"resume_key": "k"} if how == "resume" else {"snapshot": snapshot})


@pytest.mark.parametrize("how", ["resume", "fork"])
async def test_it_keeps_its_limits(host, how):
    await host.start(steps=3, command_s=20, text_kb=1)
    player = await going_on(host, how, steps=2, command_s=0.01, text_kb=64)
    assert "left out" in await player.do("bash", command="sleep 0.1; seq 1000")
    assert not player.result.timed_out
    assert outcome(await player.call("count")) == ("truncated", 1)


@pytest.mark.parametrize("how", ["resume", "fork"])
@pytest.mark.parametrize(
    ("before", "after", "memories"),
    [({}, {"memory_mb": 64}, (1024, 2048)), ({"memory_mb": 1024}, {}, (1024, 1024))],
)
async def test_its_verifier_keeps_its_limits(host, how, before, after, memories):
    await host.start(SHOWS_LIMITS, **before)
    score = (await (await going_on(host, how, **after)).call("submit")).metadata.score
    assert (score.parts["agent"], score.reward * 4096) == memories


@pytest.mark.parametrize("how", ["resume", "fork"])
@pytest.mark.parametrize("was_shaped", [False, True])
async def test_it_keeps_its_rewards(host, how, was_shaped):
    shaped = {"rewards": HALF_FOR_STEPS}
    await host.start(**shaped if was_shaped else {})
    player = await going_on(host, how, **{} if was_shaped else shaped)
    assert ((await player.call("submit")).reward < 1) == was_shaped


async def test_a_judges_credentials_are_not_recorded_and_must_be_given_again(host):
    judge = {"url": "http://me:sesame@127.0.0.1:9/v1?key=sesame", "model": "m", "rubric": "Good?"}
    await host.start(rewards=(judged := RewardSettings(judge=judge)))
    trajectory_id = (await host.reset(resume_key="k")).start.metadata.trajectory_id
    assert b"sesame" not in host.manager.journal.records_of(trajectory_id)
    await host.restart()
    with pytest.raises(ResumeError, match="name the same judge"):
        await host.reset(resume_key="k")
    await host.restart(rewards=judged)
    assert (await host.reset(resume_key="k")).session._episode.runner.spec.rewards == judged


@pytest.mark.parametrize("is_of_first_release", [False, True])
async def test_a_replay_gives_the_verifier_more_than_the_agent(host, is_of_first_release):
    await host.start(SHOWS_LIMITS)
    ending = await (await host.reset()).call("submit")
    assert ending.reward == 0.5
    await host.restart(memory_mb=64)
    original = host.manager.journal.read(ending.metadata.trajectory_id)
    if is_of_first_release:
        original.start.given_limits = original.start.rewards = None
    report = await replay(host.manager, SHOWS_LIMITS, original)
    assert report.same, json.dumps(vars(report.difference))


async def test_a_bad_label_leaves_the_running_episode(host):
    await host.start(rewards=RewardSettings(weights={"steps": [[0, 0], [1, 1]]}))
    player = await host.reset()
    await player.do("bash", command="echo 6 > total")
    for reset in ({"task_id": "sum-1"}, {"snapshot": await player.session.snapshot()}):
        with pytest.raises(LabelError):
            await player.reset(**reset, labels={"progress": "half"})
    assert outcome(await player.call("submit")) == ("submitted", 1)
