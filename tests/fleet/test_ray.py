"""Real Ray nodes, each in namespaces of its own with no route out."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import need_program

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="the nodes' networks need root"),
]
ROOT = Path(__file__).parents[2]


def on_three_nodes(*arguments):
    need_program("ip", "iproute2")
    command = [sys.executable, "-m", "benchmarks.fleet_chaos", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_no_episode_is_scored_twice_or_left_behind_when_nodes_and_the_gateway_fail():
    # Players that think leave the cores to the nodes and actors that are starting.
    findings = json.loads(on_three_nodes("--episodes=24", "--at-once=12", "--think=0.4"))
    calm, rough = findings["calm"], findings["rough"]
    assert findings["faults"] == []
    assert (calm["unscored"], len(calm["by_server"])) == ({}, 3)
    assert len(rough["by_server"]) >= 4
    assert rough["moved"] > 0
    assert all(rough["scored"][client] > 0 for client in ("ours", "stock"))


@pytest.mark.exhaustive
def test_the_trl_example_needs_only_the_url(tmp_path):
    from tests.training import tiny_model

    model, tasks = tiny_model.build(tmp_path)
    settings = {"model": model, "output_dir": tmp_path / "run", "max_steps": 2}
    settings |= {"num_generations": 8, "per_device_train_batch_size": 8, **tiny_model.ON_A_CPU}
    example = [sys.executable, "examples/grpo.py", "--url={url}"]
    example += [f"--{name}={value}" for name, value in settings.items()]
    status = json.loads(on_three_nodes("--tasks", tasks, "--then", *example).splitlines()[-1])
    ended = [node["ended"] for node in status["nodes"]]
    assert (sum(ended), len(ended)) == (16, 3)
    assert min(ended) > 0
