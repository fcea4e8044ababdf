"""`envserver new`, and environments that are given by their folder."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from envserver_client import Env
from tests.command_line import run_envserver, served, variables
from tests.scaffolds import WITH_OWN_TOOL, edit, scaffold

ENVS = Path(__file__).parents[2] / "envs"
MISTAKES = {
    ("command: str) ->", "command) ->"): "no type for `command`; write, say, `command: str`",
    ('        """Run a shell command in the task\'s folder."""\n', ""): "give it a docstring",
    ("def bash", "def reset"): "reserved name; rename it",
    ("def verify", "def verfy"): "must define `verify`",
    ("async def verify", "def verify"): "write `async def verify`",
    ("return TASKS", "return TASKS +"): "invalid syntax",
    ("return TASKS", "return TASK"): "NameError: name 'TASK'",
    ('answer="2"', "answer=2"): "Question is not valid. answer",
    ("from envserver", "import absent\nfrom envserver"): "list that under `server_packages`",
}


@pytest.mark.slow
def test_a_new_environment_is_checked_run_replayed_and_tested(tmp_path):
    data, folder = tmp_path / "data", tmp_path / "my_env"
    assert "envserver check ./my_env" in run_envserver(data, "new", "my_env", cwd=tmp_path).stdout
    assert len((folder / "environment.py").read_text().splitlines()) <= 75
    checked = run_envserver(data, "check", "my_env", cwd=tmp_path)
    assert checked.stdout == "3 tasks checked: 3 valid, 0 rejected.\n"
    ran = json.loads(run_envserver(data, "run", ".", "--json", cwd=folder).stdout)
    assert (ran["episodes"], ran["mean_reward"]) == (2, 1)
    assert "nothing differs" in run_envserver(data, "replay", "--env", folder).stdout
    test = [sys.executable, "-m", "pytest", "--quiet"]
    assert "1 passed" in subprocess.check_output(test, cwd=folder, env=variables(data), text=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken", "exists already"), ("web", "one of the server's routes"), ("a b", "cannot name")],
)
def test_new_overwrites_nothing_and_refuses_a_bad_name(tmp_path, name, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/README.md").write_text("mine")
    result = run_envserver(tmp_path / "data", "new", tmp_path / name)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "README.md"]
    assert (tmp_path / "taken/README.md").read_text() == "mine"


@pytest.mark.parametrize("mistake", MISTAKES, ids=MISTAKES.values())
@pytest.mark.slow
def test_a_mistake_is_reported_with_its_line_and_its_fix(tmp_path, mistake):
    folder = scaffold(tmp_path / "mine", *WITH_OWN_TOOL, mistake)
    result = run_envserver(tmp_path / "data", "serve", folder)
    assert result.returncode == 2
    assert result.stderr.startswith(f"envserver: {folder}/environment.py, line ")
    assert MISTAKES[mistake] in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("server_packages", "server_package", "server_package"),
        ("port: 8000", "port: [", "is not valid YAML"),
        ("envserver:", "envserver:\n  class: absent:Mine", "There is no"),
        ("envserver:", "envserver:\n  class: environment:Absent", "must define Absent"),
    ],
)
def test_a_fault_in_the_manifest_is_named(tmp_path, old, new, message):
    edit(scaffold(tmp_path / "mine") / "openenv.yaml", old, new)
    result = run_envserver(tmp_path / "data", "check", tmp_path / "mine")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_tasks_that_are_not_read_or_are_no_tasks_are_refused(tmp_path):
    data, folder = tmp_path / "data", scaffold(tmp_path / "mine")
    assert "does not read --tasks" in run_envserver(data, "check", folder, "--tasks=a.csv").stderr
    edit(folder / "environment.py", "return TASKS", "return [{'id': 'a'}]")
    assert "must return a list of Task" in run_envserver(data, "check", folder).stderr


def test_two_folders_are_served_side_by_side_and_hidden_from_sandboxes(tmp_path):
    folders = []
    for name in ("first", "second"):
        imports = ("from envserver", "from . import helpers\nfrom envserver")
        folders.append(scaffold(tmp_path / name, imports, ('"2"', "helpers.ANSWER")))
        (tmp_path / name / "helpers.py").write_text(f"ANSWER = {name!r}")
    with served(tmp_path / "data", *folders, ENVS / "coding") as server:
        assert Env(server.url, environment="coding").tasks()
        for folder in folders:
            with Env(server.url, environment=folder.name) as env:
                env.reset(task_id="errors")
                assert env.call("bash", command=f"ls {folder}").result.exit_code != 0
                assert env.call("submit", answer=folder.name).reward == 1

    for folder in folders:
        edit(folder / "environment.py", "from . import", "import")
    assert "3 tasks checked" in run_envserver(tmp_path / "data", "check", folders[0]).stdout
    assert "from . import helpers" in run_envserver(tmp_path / "data", "serve", *folders).stderr
