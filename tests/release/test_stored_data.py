"""What the first release stored opens with the present code. The release itself writes it here."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from envserver.lake import Lake
from envserver_client import CodingEnv
from tests.command_line import run_envserver, served, variables
from tests.programs import SHARED_DATA

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
DOUBLE = {
    "id": "double",
    "prompt": "Return twice n.",
    "tests": ["assert double(4) == 8", "assert double(-3) == -6"],
    "solution": "def double(n):\n    return 2 * n\n",
}
UNSOUND = DOUBLE | {"id": "unsound", "tests": ["assert double(4) == 9"]}
# The samples that the release read rightly, by the environment that serves them.
SAMPLES = {
    "coding": ("humaneval", "mbpp", "code_contests", "swebench_sample"),
    "research": ("hotpotqa", "2wikimultihopqa", "musique"),
}


def json_of(data, *arguments, status=0, **more_variables):
    result = run_envserver(data, *arguments, "--json", **more_variables)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def printed_by(program, data, *arguments, **more_variables):
    command = [sys.executable, "-P", HERE / program, *arguments]
    return json.loads(subprocess.check_output(command, env=variables(data, **more_variables)))


@pytest.fixture
def stored(release, tmp_path):
    data, tasks, checked = tmp_path / "data", tmp_path / "tasks.json", tmp_path / "checked"
    tasks.write_text(json.dumps([DOUBLE, DOUBLE | {"id": "in-image", "image": "pinned"}, UNSOUND]))
    image = json_of(data, "image", "pin", "pinned", "--compact", **release)
    check = ("check", "coding", "--tasks", tasks, "--repeats", 1, "--out", checked)
    assert json_of(data, *check, status=1, **release)["valid"] == 2
    serve = ("coding", "--tasks", checked / "sound.json", "--lease", 3600)
    with served(data, *serve, **release) as server:
        ids = printed_by("write_data.py", data, server.url, **release)
    assert run_envserver(data, "lake", "compact", **release).returncode == 0
    assert list(data.glob("lake/episodes/*/*.parquet"))
    rows = json_of(data, "lake", "list", **release)
    return SimpleNamespace(data=data, tasks=tasks, serve=serve, ids=ids, image=image, rows=rows)


def test_the_release_is_what_runs_under_its_variables(release, tmp_path):
    program = "import envserver, envserver_coding as c; print(envserver.__file__, c.__file__)"
    command = [sys.executable, "-P", "-c", program]
    files = subprocess.check_output(command, env=variables(tmp_path, **release), text=True).split()
    assert [file.startswith(release["PYTHONPATH"]) for file in files] == [True, True]


def test_its_data_folder_is_searched_resumed_forked_and_regraded(stored):
    data, ids = stored.data, stored.ids

    rows = {row["trajectory_id"]: row for row in json_of(data, "lake", "list")}
    assert all(row.items() <= rows[row["trajectory_id"]].items() for row in stored.rows)
    (found,) = json_of(data, "lake", "search", "NEEDLE in the lake")
    assert found["trajectory_id"] == ids["passed"]
    assert stored.image in json_of(data, "image", "list")
    assert json_of(data, "replay", ids["passed"], "--tasks", stored.tasks)["same"]

    with served(data, *stored.serve) as server, CodingEnv(server.url) as env:
        assert [task.task_id for task in env.tasks()] == ["double", "in-image"]
        assert env.reset(task_id="double", resume_key="passed").reward == 1
        for task in ("double", "in-image"):
            start = env.reset(task_id=task, seed=0, resume_key=f"detached {task}")
            assert len(start.metadata["history"]) == 2
            assert env.bash("echo ${PWD##*/} $KEPT $(kept)").text == "deep variable function\n"
            assert env.submit().reward == 1

            env.reset(snapshot=ids[f"snapshot of {task}"])
            assert env.bash("cat note").text == "forked\n"
            assert env.submit().reward == 1
        env.reset(task_id="double", seed=0, resume_key="detached without a sandbox")
        assert env.submit().reward == 1

    # Under these tests, the right and the wrong submission change places.
    turned = DOUBLE | {"tests": ["assert double(4) == 4"]}
    stored.tasks.write_text(json.dumps([turned, turned | {"id": "in-image", "image": "pinned"}]))
    ended = [ids[name] for name in ("passed", "failed", "in_image")]
    where = f"trajectory_id IN {tuple(ended)}"
    json_of(data, "lake", "regrade", "coding", "--tasks", stored.tasks, "--where", where)
    assert run_envserver(data, "lake", "compact").returncode == 0
    with Lake(data) as lake:
        graded = lake.sql(f"SELECT grades FROM episodes WHERE {where} ORDER BY trajectory_id")
        assert lake.warnings == []
    rewards = [[grade["reward"] for grade in row["grades"]] for row in graded]
    assert rewards == [[1, 0], [0, 1], [1, 0]]


def test_a_task_keeps_its_version_while_its_environment_does(release, tmp_path):
    """Resuming, forking and `sound.json` all refuse a task whose version has changed."""
    sources = ["browser", "coding", "mlops", "office", "research"]
    sources += [f"coding=builtin:{name}" for name in ("terminal", "repair", "kernels", "triton")]
    sources += [
        f"{environment}={file}"
        for environment, names in SAMPLES.items()
        for name in names
        for file in sorted(SHARED_DATA.glob(f"{name}/*.json*"))
    ]
    before = printed_by("print_versions.py", tmp_path, *sources, **release)
    now = printed_by("print_versions.py", tmp_path, *sources)
    assert sum(len(tasks) for _, tasks in before.values()) > 1500
    for source, (version, tasks) in before.items():
        if now[source][0] == version:
            if "code_contests" in source:  # outputs cannot judge these, so they are left out
                tasks = {key: tasks[key] for key in tasks.keys() - {*"47", "10", "11", "13", "15"}}
            assert tasks.items() <= now[source][1].items(), source
