"""A wrapped environment through the command line and the clients."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from envserver_client import Env
from tests.command_line import run_envserver, served, variables

pytestmark = pytest.mark.slow

LAKE = "gym:FrozenLake-v1,reward_range=0:1,seeds=2,is_slippery=false"
MOODY = "gym:gym_samples:Moody-v0,reward_range=0:10,seeds=1"
SAMPLES = Path(__file__).with_name("samples")


def test_an_episode_survives_a_killed_server(data):
    address, actions = "gym:CartPole-v1,reward_range=0:500,seeds=3", [0, 1, 1, 0, 1, 0]
    with served(data, address) as first, Env(first.url, environment=address) as env:
        env.reset(seed=2)
        unbroken = [env.call("act", action=each).text for each in actions]
        env.reset(seed=2)
        seen = [env.call("act", action=each).text for each in actions[:3]]
        first.kill()
        first.wait()
        with served(data, address, "--port", first.url.rpartition(":")[2]):
            seen += [env.call("act", action=each).text for each in actions[3:]]
            assert seen == unbroken
            assert env.finish().metadata["score"]["parts"]["return"] == len(actions)


def test_trl_plays_it_on_a_private_server(data):
    program = f"""
from envserver_client import trl
rollout = trl.environment({LAKE!r}, sync=True)()
print(rollout.reset(task_id="seed-1").splitlines()[-1])
print(*(rollout.act(action=each) for each in (1, 1, 2, 2, 1, 2)), sep="|")
print(rollout.get_reward())
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], env=variables(data), capture_output=True, text=True
    )
    lines = ran.stdout.splitlines()
    assert (lines[:1], lines[-1:]) == (["0"], ["1.0"]), ran.stderr
    assert lines[1].startswith("4|8|9|10|14|15")


@pytest.mark.exhaustive
def test_workers_serve_it_and_its_episodes_can_be_replayed(data):
    with served(data, LAKE, "--workers=2") as server, Env(server.url) as env:
        env.reset()
        *_, last = (env.call("act", action=each) for each in (1, 1, 2, 2, 1, 2))
        assert last.reward == 1
    replayed = run_envserver(data, "replay", last.metadata["trajectory_id"], "--env", LAKE)
    assert "6 steps replayed, and nothing differs" in replayed.stdout


@pytest.mark.exhaustive
def test_a_space_needs_neither_the_users_folder_nor_an_index(data, tmp_path):
    pushed = run_envserver(data, "push", MOODY, "--out", space := tmp_path / "space", cwd=SAMPLES)
    assert pushed.returncode == 0, pushed.stderr
    _, _, address, *_ = json.loads((space / "Dockerfile").read_text().rpartition("CMD ")[2])
    checked = run_envserver(data, "check", address, "--backend=process", "--json", cwd=space)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "--no-index" in (space / "environment/sandbox-wheels/requirements.txt").read_text()
