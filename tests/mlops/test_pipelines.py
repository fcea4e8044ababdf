import contextlib
import runpy
from pathlib import Path

import numpy as np
import pytest

from envserver_mlops.pipelines import Pipelines, environment
from envserver_mlops.pipelines.faults import BrokenPipeline
from envserver_mlops.pipelines.scoring import score_of
from envserver_mlops.pipelines.task import FAULTS, all_tasks
from tests.mlops.repairing import Engineer

TASKS = {task.id: task for task in all_tasks()}
COMBINED = "pipelines/3/0"
FROM_EVIDENCE = (Path(__file__).parent / "pipeline_from_evidence.py").read_text()
exhaustive = pytest.mark.exhaustive


@pytest.fixture
async def engineer(start_manager, images):
    return await Engineer.of(Pipelines, start_manager, images=images)


@pytest.fixture
def reward_of(tmp_path, monkeypatch):
    """Runs a generated pipeline in this process, which spares each run the import of NumPy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["pipeline.py", "input.csv", "output.txt"])

    def reward_of(world, changes):
        for stale in tmp_path.rglob("*.*"):
            stale.unlink()
        files = world.files() | changes | {"input.csv": world.hidden.features_csv()}
        for path, text in files.items():
            Path(path).parent.mkdir(exist_ok=True)
            if text is not None:
                Path(path).write_text(text)
        # A checkpoint that was cut short is no JSON.
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            runpy.run_path("pipeline.py", run_name="__main__")
            return score_of(Path("output.txt").read_bytes(), world.hidden.labels).reward
        return 0

    return reward_of


def test_a_task_and_a_seed_fix_the_world():
    first, again, other = (BrokenPipeline(TASKS[COMBINED], seed).world for seed in (1, 1, 2))
    assert (first.files(), first.hidden) == (again.files(), again.hidden)
    assert first.config["features"] != other.config["features"]


def test_every_fault_is_trained_on_at_every_level():
    for level, count in {1: 1, 2: 2, 3: 4}.items():
        tasks = [t for t in TASKS.values() if (t.level, t.split) == (level, "train")]
        assert {len(set(task.faults)) for task in tasks} == {count}
        assert {fault for task in tasks for fault in task.faults} == set(FAULTS)


def test_every_fault_matters_and_two_solutions_repair_them_all(reward_of, sample):
    all_seven = TASKS[COMBINED].model_copy(update={"faults": FAULTS})
    cases = [(task, seed) for seed in range(4) for task in (all_seven, *TASKS.values())]
    for task, seed in sample(cases, 41):
        broken, case = BrokenPipeline(task, seed), (task.faults, seed)
        assert reward_of(broken.world, {}) == 0, case
        assert reward_of(broken.world, broken.changes_for(task.faults)) == 1, case
        assert reward_of(broken.world, {"pipeline.py": FROM_EVIDENCE}) == 1, case
        for kept in task.faults:
            others = [fault for fault in task.faults if fault != kept]
            assert reward_of(broken.world, broken.changes_for(others)) == 0, (case, kept)


@pytest.mark.parametrize(
    ("output", "reward", "said"),
    [
        (b"1\r\n" * 96 + b"0.0e+00\r\n" * 4, 1, "0.960"),
        (b"1\n" * 93 + b"0\n" * 7, 0.5, "0.930"),
        (b"1\n" * 90 + b"0\n" * 10, 0, "0.900"),
        (b"1\n" * 99, 0, "99 predictions for 100 rows"),
        (b"1\n" * 99 + b"nan", 0, "Prediction 100 is not 0 or 1"),
        (b"0.9\n" * 100, 0, "Prediction 1 is not"),
        (b"\xff\0\n" * 100, 0, "Prediction 1 is not"),
    ],
    ids=["full", "half", "none", "short", "nan", "probability", "binary"],
)
def test_predictions_are_scored_or_refused(output, reward, said):
    score = score_of(output, [1] * 100)
    assert score.reward == pytest.approx(reward)
    assert said in score.explanation


@pytest.mark.parametrize("backend", ["namespace", pytest.param("process", marks=exhaustive)])
async def test_a_repair_in_a_fork_earns_in_full_and_its_parent_nothing(
    start_manager, images, backend
):
    engineer = await Engineer.of(Pipelines, start_manager, images=images, backend=backend)
    await engineer.reset(task_id=COMBINED, seed=0)
    fork = await engineer.another().reset(snapshot=await engineer.session.snapshot())
    await fork.play(Pipelines.solve)
    assert "validation accuracy" in await fork.bash("python pipeline.py data/recent.csv out")
    assert [(await each.score()).reward for each in (engineer, fork)] == [0, 1]


async def test_a_pipeline_gets_the_hidden_rows_and_no_label_of_theirs(engineer):
    await engineer.reset(task_id=COMBINED, seed=0)
    world = BrokenPipeline(engineer.task, 0).world
    row = world.hidden.features_csv().splitlines()[1]
    search = f"grep -rh ^{world.hidden.ids[0]}, . ~ /tmp"
    assert await engineer.bash(f"{search} | wc -l") == "0\n"
    script = f"import subprocess, sys; sys.exit(subprocess.getoutput({search!r}) != {row!r} or 7)"
    await engineer.do("write_file", path="pipeline.py", content=script)
    assert "label" not in world.hidden.features_csv()
    assert "exit code 7" in (await engineer.score()).explanation


@pytest.mark.parametrize(
    ("code", "said"),
    [
        pytest.param("while True: pass", "past the time limit", marks=exhaustive),
        ("import time; time.sleep(99)", "past the time limit"),
        ("while True: print('x' * 99999)", "printed far too much"),
        pytest.param("pass", "No such file", marks=exhaustive),
        ("import os, sys; os.mkfifo(sys.argv[2])", "cannot be read"),
        ("import sys; open(sys.argv[2], 'w').write('1' * 99999)", "larger than the limit"),
    ],
)
async def test_a_run_that_misbehaves_earns_nothing(engineer, monkeypatch, code, said):
    if "time limit" in said:
        monkeypatch.setattr(environment, "LIMIT_S", 0.2)
    await engineer.reset(task_id=COMBINED, seed=0)
    await engineer.do("write_file", path="pipeline.py", content=code)
    score = await engineer.score()
    assert (score.reward, said in score.explanation) == (0, True), score.explanation


@exhaustive
async def test_files_in_the_graders_way_earn_nothing(engineer):
    for command in ("mkfifo {}", "mkdir {}", "ln -s /dev/null {}", "chmod 0 ."):
        await engineer.reset(task_id=COMBINED, seed=0)
        await engineer.bash(command.format(environment.INPUT))
        assert (await engineer.score()).reward == 0, command


@exhaustive
@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
async def test_check_passes(engineer, level, seed):
    assert await engineer.findings(f"pipelines/{level}/{seed}", seed) == []
