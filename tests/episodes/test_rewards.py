"""The reward pipeline, on real episodes. A stand-in endpoint takes the place of a judge model."""

import json

import gymnasium
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver_client.gym  # noqa: F401
from envserver import Score
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import LabelError
from envserver.episodes.rewards import RewardSettings, read_reward_settings
from envserver.episodes.rewards.blend import blend
from envserver_protocol.errors import EnvserverError
from envserver_protocol.requests import CallTool, Reset
from tests.command_line import run_envserver, served
from tests.episodes.conftest import Playing
from tests.sums import Sums

STEPS = "step_rewards = true\n[weights]\nsteps = 1\n[budgets]\nsteps = 10"
AUXILIARY = ("tests_passed", "steps", "edits", "run_time", "recovery", "verifier.own")


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "rewards.toml").write_text(text)
        return tmp_path / "rewards.toml"

    return write


@pytest.fixture
def shaped(begin, written):
    def begin_with(text, **labels):
        reset = Reset(task_id="sum-3", labels=labels)
        return begin(reset, rewards=read_reward_settings(written(text)))

    return begin_with


async def test_the_default_is_the_plain_outcome(playing):
    assert (await playing.bash("false")).reward == 0
    score = (await playing.call("submit", answer="6")).metadata.score.model_dump()
    assert (score["reward"], score["parts"]) == (1, {"right": 1})
    assert score.keys() == {"reward", "parts", "explanation", "integrity"}


async def test_parts_are_measured_and_weighed(shaped):
    playing = await shaped(
        "[weights]\noutcome = 6\nsteps = 1\nedits = 1\nrecovery = 1\nverifier.right = 1"
    )
    for command in ("cat a", "cat a", "touch b", "cat a", "echo 6 >total"):
        assert (await playing.bash(command)).reward == 0
    reply = await playing.call("submit")
    score = reply.metadata.score
    assert [score.parts[name] for name in ("steps_used", "edits_used", "repeats")] == [5, 2, 1]
    assert 0 < score.parts["run_time_s"] == pytest.approx(60 * (1 - score.parts["run_time"]))
    assert reply.reward == pytest.approx((6 + 0.95 + 0.9 + 0.5 + 1) / 10)
    assert (score.outcome, score.weights["outcome"]) == (1, 0.6)
    assert playing.trajectory().end.score == score


async def test_work_in_the_background_counts_as_run_time_and_caches_are_no_edits(shaped):
    playing = await shaped("[constraints]\nrun_time_s = { max = 0.2 }")
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    await playing.bash(f"mkdir .pytest_cache; (python -c '{burn}'; touch .pytest_cache/done) &")
    await playing.bash("until [ -e .pytest_cache/done ]; do sleep 0.1; done")
    reply = await playing.call("submit", answer="6")
    assert (reply.reward, reply.metadata.score.parts["edits_used"]) == (0, 0)


async def test_giving_up_at_once_earns_nothing(shaped):
    playing = await shaped("[weights]\nsteps = 5\nedits = 5\nrun_time = 5\nrecovery = 5")
    assert (await playing.call("submit", answer="5")).reward == 0


@pytest.mark.parametrize(("progress", "share"), [(0, 0.75), (0.4, 0.6), (0.9, 0)])
async def test_weights_follow_the_progress_of_training(shaped, progress, share):
    playing = await shaped("[weights]\nsteps = [[0.2, 3], [0.6, 0]]", progress=progress)
    score = (await playing.call("submit", answer="6")).metadata.score
    assert score.weights["steps"] == pytest.approx(share)


async def test_a_progress_that_is_no_share_is_refused(shaped):
    with pytest.raises(LabelError, match="from 0 to 1, not 500"):
        await shaped("[weights]\nsteps = [[0, 1], [1, 0]]", progress=500)


@pytest.mark.parametrize(("steps", "reward"), [(2, 1), (3, 0)])
async def test_a_broken_constraint_earns_0(shaped, steps, reward):
    playing = await shaped("[constraints]\nsteps_used = { max = 2 }\nverifier.right = { min = 1 }")
    for _ in range(steps):
        await playing.call("count")
    reply = await playing.call("submit", answer="6")
    assert (reply.reward, reply.metadata.score.outcome) == (reward, 1)
    assert ("constraint on steps_used" in reply.metadata.score.explanation) == (reward == 0)


SHARE = st.floats(0, 1)
PARTS = st.fixed_dictionaries(dict.fromkeys(AUXILIARY, st.floats(-5, 5)))
WEIGHTS = st.fixed_dictionaries(
    dict.fromkeys(AUXILIARY, st.tuples(st.floats(0, 50), st.floats(0, 50)))
    | {"outcome": st.tuples(st.floats(0.01, 5), st.floats(0.01, 5))}
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(WEIGHTS, st.floats(0.1, 1), st.floats(0, 0.999), SHARE, SHARE, PARTS, PARTS)
def test_no_failure_ranks_above_a_success(weights, success_at, nearness, early, late, good, bad):
    schedules = {name: [[0, first], [1, last]] for name, (first, last) in weights.items()}
    chosen = RewardSettings.model_validate({"weights": schedules})
    almost = good | {"outcome": success_at * nearness}
    failure = blend(chosen, early, almost, succeeded=False, success_at=success_at)
    success = blend(
        chosen, late, bad | {"outcome": success_at}, succeeded=True, success_at=success_at
    )
    assert 0 <= failure < success <= 1


async def test_step_rewards_are_paid_once_and_add_up_to_the_score(shaped, start_manager, written):
    playing = await shaped(STEPS)
    playing.manager.make_resumable(playing.episode, "key")
    assert [(await playing.call("count")).reward for _ in range(2)] == [-0.05, -0.05]
    await playing.manager.close()

    manager = await start_manager(rewards=read_reward_settings(written(STEPS)))
    loaded, name = LoadedEnvironment("sums", Sums), playing.episode.start.trajectory_id
    playing = Playing(manager, await manager.resume(loaded, name))
    assert [past.reward for past in (await playing.episode.opening()).metadata.history] == [
        -0.05
    ] * 2
    again = await playing.episode.step(CallTool(tool_name="count", metadata={"step": 2}))
    third, last = await playing.call("count"), await playing.call("submit", answer="6")
    assert (again.reward, third.reward) == (-0.05, -0.05)
    assert last.reward - 0.15 == pytest.approx(last.metadata.score.reward) == pytest.approx(0.85)
    assert [step.result.reward for step in playing.trajectory().steps] == [-0.05] * 3 + [0]


async def test_an_environment_opts_in_to_step_rewards(start_manager):
    class Counting(Sums):
        def earned(self):
            return self.state.count / 8

        async def verify(self, answer):
            return Score(self.earned())

    manager = await start_manager(steps=3)
    playing = Playing(
        manager, await manager.open_episode(LoadedEnvironment("c", Counting), Reset())
    )
    rewards = [(await playing.call("count", by=by)).reward for by in (1, 4, 2)]
    assert (rewards, playing.episode.end.score.reward) == ([0.125, 0.5, 0.25], 0.875)


def test_step_rewards_reach_gymnasium_and_run_reports_the_outcome(tmp_path, written):
    with served(tmp_path / "data", "coding", "--rewards", written(STEPS)) as server:
        env = gymnasium.make("envserver/Coding-v0", url=server.url)
        env.reset(seed=0)
        actions = [{"tool_name": name, "arguments": {}} for name in ("terminal", "submit")]
        assert [env.step(action)[1] for action in actions] == [-0.05, 0.05]
        env.close()
        played = run_envserver(
            tmp_path / "data", "run", "coding", "-n1", "--json", "--url", server.url
        )
    summary = json.loads(played.stdout)
    assert (summary["mean_reward"], summary["pass_at_k"][0]["value"]) == (0.95, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[weights]\nstep = 1", "unknown 'step'; choose from outcome, tests_passed"),
        ("[weights]\nsteps = -1", "weights.steps"),
        ("[weights]\nsteps = [[1, 0], [0, 1]]", "progress must rise"),
        ("[weights]\noutcome = [[0, 1], [1, 0]]", "must stay above 0"),
        ("[weights]\njudge = 1", "needs a .judge. table"),
        ("[constraints]\nsteps_used = 3", "constraints.steps_used"),
        ("[constraints]\nsteps_used = { min = 5, max = 2 }", "min is above max"),
        ("[judge]\nurl = 'http://a:b'\nmodel = 'm'\nrubric = 'r'", "judge.url"),
        ("format = 2", "format"),
        ("[weights", "is not TOML"),
    ],
)
def test_a_mistake_in_the_settings_is_named(written, text, message):
    with pytest.raises(EnvserverError, match=message):
        read_reward_settings(written(text))
