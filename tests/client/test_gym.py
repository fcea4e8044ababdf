import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import envserver_client.gym  # noqa: F401
from envserver.environment.loading import installed_environments
from envserver_client import CapacityError, Env
from envserver_client.gym.spaces import ToolCalls
from tests.command_line import served

SOLUTION = "def ticket_label(number):\n    return f'JOB/{number:06}'\n"


def call(tool, **arguments):
    return {"tool_name": tool, "arguments": arguments}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", installed_environments())
@pytest.mark.slow
def test_gymnasiums_checker_passes(data, images, name):
    with (
        served(data, name, "--images", images.folder) as server,
        gymnasium.make(f"envserver/{name.title()}-v0", url=server.url) as env,
    ):
        check_env(env.unwrapped)


def test_submitting_terminates_a_budget_truncates_and_a_lost_server_is_no_zero(data, monkeypatch):
    monkeypatch.setenv("ENVSERVER_RECONNECT_S", "0.2")
    with served(data, "--limit=steps=2") as server:
        env = gymnasium.make("envserver/Env-v0", url=server.url)
        prompt, info = env.reset(options={"task_id": "ticket-label/0"})
        assert ("ticket_label" in prompt, info["task_id"]) == (True, "ticket-label/0")
        assert env.step(call("submit", answer=SOLUTION))[:4] == ("Submitted.", 1, True, False)
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(call("submit"))

        env.reset(options={"task_id": "ticket-label/0"})
        assert env.step("nonsense")[0].startswith("Error: ")
        text, *_, info = env.step(call("bash", command="echo é; exit 2"))
        assert (text in env.observation_space, info["result"]["exit_code"]) == (True, 2)
        assert env.step(call("write_file", path="solution.py", content=SOLUTION))[1:4] == (
            1,
            False,
            True,
        )
        env.reset()
    _, reward, terminated, truncated, info = env.step(call("submit"))
    assert (math.isnan(reward), terminated, truncated, info["status"]) == (
        True,
        False,
        True,
        "error",
    )


def test_the_action_space_holds_exactly_the_valid_calls(url):
    space = gymnasium.make("envserver/Coding-v0", url=url).action_space
    assert call("bash", command="ls") in space
    for invalid in (
        call("bosh"),
        call("bash"),
        call("bash", command=1),
        call("submit", x=""),
        "ls",
    ):
        assert invalid not in space
    space.seed(0)
    samples = [space.sample() for _ in range(100)]
    assert all(sample in space for sample in samples)
    assert len({sample["tool_name"] for sample in samples}) == 6


def test_samples_heed_bounds_and_nesting():
    point = {
        "type": "object",
        "required": ["x"],
        "properties": {"x": {"type": "integer", "maximum": -3}},
    }
    properties = {
        "points": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/Point"}},
        "share": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "mode": {"anyOf": [{"enum": ["a", "b"]}, {"type": "null"}, {"type": "boolean"}]},
        "code": {"type": "string", "maxLength": 2},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "$defs": {"Point": point},
    }
    space = ToolCalls([{"name": "plot", "description": "", "input_schema": schema}])
    space.seed(0)
    assert all(space.sample() in space for _ in range(100))


def test_a_vector_steps_its_episodes_at_the_same_time_and_resets_them(url):
    envs = gymnasium.make_vec("envserver/Coding-v0", num_envs=3, url=url)
    prompts, infos = envs.reset(seed=0)
    assert prompts in envs.observation_space
    assert len(set(infos["task_id"])) == 3

    texts, *_ = envs.step([call("bash", command="date +%s.%N; sleep 2; date +%s.%N")] * 3)
    starts, ends = zip(*(map(float, text.split()) for text in texts), strict=True)
    assert max(starts) < min(ends)

    waiting = call("bash", command="true")
    _, _, terminated, truncated, _ = envs.step([call("submit"), waiting, waiting])
    assert (terminated.tolist(), truncated.any()) == ([True, False, False], False)
    texts, _, terminated, _, infos = envs.step([waiting] * 3)
    assert ("solution.py" in texts[0], terminated.any()) == (True, False)
    assert infos["_task_id"].tolist() == [True, False, False]

    _, infos = envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert infos["_task_id"].tolist() == [False, True, False]
    envs.step(envs.action_space.sample())
    envs.close()


def test_a_policy_cannot_have_an_earlier_step_answered_again(url):
    with gymnasium.make("envserver/Env-v0", url=url) as env:
        env.reset(options={"task_id": "ticket-label/0"})
        append = call("bash", command="echo x >> log; wc -l < log")
        texts = [env.step(append | {"metadata": {"step": 1}})[0] for _ in range(2)]
        assert texts == ["1\n", "2\n"]


def test_a_vectors_failed_reset_loses_no_other_episodes_reward(data):
    with served(data, "coding", "--max-episodes=2", "--limit=wait_s=1") as server:
        envs = gymnasium.make_vec("envserver/Coding-v0", num_envs=2, url=server.url)
        envs.reset(options={"task_id": "ticket-label/0"})
        envs.step([call("submit"), call("bash", command="true")])
        actions = [call("submit", answer=SOLUTION)] * 2
        with Env(server.url) as other:
            other.reset()  # takes the free place
            with pytest.raises(CapacityError):
                envs.step(actions)
        assert envs.step(actions)[1].tolist() == [0, 1]
        envs.close()
