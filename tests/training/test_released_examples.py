"""The first release's training examples run unchanged. Only the model is a stand-in."""

import subprocess
import sys

import pytest

from envserver.lake import Lake
from tests.command_line import variables
from tests.release.released import released_source

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "episodes"), [("grpo.py", 16), ("grpo_mixed.py", 16), ("loop.py", 32)]
)
def test_it_trains(name, episodes, tiny, tmp_path):
    from tests.training.tiny_model import ON_A_CPU

    example = released_source(tmp_path / "source", "examples") / "examples" / name
    tasks = ["--mix", "coding=1", "sums=1"] if name == "grpo_mixed.py" else ["--tasks", tiny[1]]
    settings = {"model": tiny[0], "output_dir": tmp_path / "run", "max_steps": 1, **ON_A_CPU}
    sizes = ("num_generations", "per_device_train_batch_size", "per_device_eval_batch_size")
    options = [f"--{key}={value}" for key, value in (settings | dict.fromkeys(sizes, 16)).items()]
    environment = variables(tmp_path / "data", HF_HOME=str(tmp_path / "cache"))
    subprocess.run([sys.executable, example, *tasks, *options], env=environment, check=True)
    with Lake(tmp_path / "data") as lake:
        assert lake.sql("SELECT count(reward) AS scored FROM episodes") == [{"scored": episodes}]
