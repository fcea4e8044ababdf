"""The shipped harnesses, unmodified, in real sandboxes. Fetching them needs PyPI and npm."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from envserver.lake import Lake
from envserver.lake.location import open_journal
from envserver.rollout.harness.definition import load_harnesses
from envserver.sandbox.images.agent_layers import agent_image
from envserver.sandbox.images.store import ImageStore
from tests.command_line import run_envserver
from tests.harness.engine import KEY, SOLVE, as_sampled, shell
from tests.hosts.kinds import made
from tests.programs import need_program

pytestmark = pytest.mark.slow

LOOK_AROUND = "env; cat /proc/*/environ; python3 -c 'import litellm'"


@pytest.mark.parametrize(
    ("choice", "names", "backend"),
    [
        ("pi", {"pi"}, "namespace"),
        *(
            pytest.param(name, {name}, "process", marks=pytest.mark.exhaustive)
            for name in ("codex", "opencode")
        ),
        *(
            pytest.param("random", {"mini-swe-agent", "pi"}, name, marks=pytest.mark.exhaustive)
            for name in ("namespace", "process", "chroot")
        ),
    ],
)
def test_they_solve_a_task_and_the_stored_ids_are_the_sampled_ones(
    tmp_path, tasks, start_engine, provide, choice, names, backend
):
    need_program("npm", "npm")
    engine, data = start_engine(shell(LOOK_AROUND, SOLVE)), tmp_path / "data"
    options = ["--harness", choice, "--group=2", "--policy", engine.url, "--model=tiny", "--json"]
    options += ["--backend", backend, "--tasks", tasks]
    with provide(backend):
        result = run_envserver(data, "run", "coding", *options, OPENAI_API_KEY=KEY)
    assert json.loads(result.stdout)["mean_reward"] == 1, result.stderr

    with Lake(data) as lake:
        lake.compact()
        rows = lake.episodes()
        assert {row["harness"] for row in rows} == names
        # The harness's own packages are not the task's.
        found = lake.search("No module named 'litellm'")
        assert len({step["trajectory_id"] for step in found}) == 2
        assert lake.export("sft", tmp_path / "sft.jsonl")["rows"] == len(names)  # less repeats
    played = [open_journal(data).read(row["trajectory_id"]) for row in rows]
    calls = [call for trajectory in played for call in trajectory.model_calls]
    assert (len(calls), as_sampled(calls)) == (6, engine.sampled)
    assert all(call.loss_mask == [1] * len(call.logprobs) for call in calls)
    assert all(trajectory.labels["trainable"] for trajectory in played)
    assert all("$(touch x) `é`" in trajectory.model_dump_json() for trajectory in played)
    assert all(list(trajectory.end.submitted_files) == ["solution.py"] for trajectory in played)

    assert {(r["authorization"], r["model"]) for r in engine.requests} == {
        (f"Bearer {KEY}", "tiny")
    }
    seen = json.dumps([request["messages"] for request in engine.requests])
    assert ("OPENAI_API_KEY=unused" in seen, KEY in seen) == (True, False)


@pytest.mark.parametrize(
    ("host", "backend", "name"),
    [
        ("space", "process", "pi"),
        *(
            pytest.param(*each, marks=pytest.mark.exhaustive)
            for each in [
                ("container", "chroot", "pi"),
                ("container-no-landlock", "chroot", "mini-swe-agent"),
                ("space", "process", "mini-swe-agent"),
                ("space", "process", "codex"),
                ("container", "chroot", "opencode"),
            ]
        ),
    ],
)
def test_they_play_in_a_default_container(tasks, engine_address, host, backend, name):
    """It has no network, so the layer is fetched outside."""
    need_program("npm", "npm")
    (harness,) = load_harnesses([name], None)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        folder = Path(temporary)
        with contextlib.closing(ImageStore(folder / "images", tasks.parent / "cache")) as store:
            agent_image(store, harness.pip, harness.npm)
        shutil.copy(tasks, folder)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        with made(host, folder, engine=engine_address) as container:
            result = container.run("python", "-m", "tests.harness.offline", folder, name)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert (summary["backend"], summary["mean_reward"]) == (backend, 1)


@pytest.mark.exhaustive
def test_a_prompt_longer_than_an_argument_reaches_the_model_whole(tmp_path, start_engine):
    prompt, tasks = "Return 1. é" + "Really. " * 20_000 + "The end.", tmp_path / "long.json"
    tasks.write_text(json.dumps([{"id": "long", "prompt": prompt, "tests": "assert f() == 1"}]))
    engine = start_engine(shell(SOLVE))
    options = ["--harness=mini-swe-agent", "--policy", engine.url, "--model=tiny"]
    result = run_envserver(tmp_path / "data", "run", "coding", "--tasks", tasks, *options)
    assert "mean reward 1.000" in result.stdout, result.stderr
    assert prompt in engine.requests[0]["messages"][1]["content"]
