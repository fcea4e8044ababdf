import json
import os
import pty
import socket
import subprocess

import pytest

from tests.command_line import ENVSERVER, variables


@pytest.mark.parametrize(("policy", "mean_reward"), [("oracle", 1), ("noop", 0)])
def test_run_plays_the_built_in_tasks(envserver, policy, mean_reward):
    result = envserver("run", "coding", "-n", 3, "--group", 2, "--policy", policy, "--json")
    report = json.loads(result.stdout)
    assert (report["episodes"], report["mean_reward"], report["unscored"]) == (6, mean_reward, 0)
    assert result.returncode == 0


def test_run_shows_progress_on_a_terminal(data):
    ours, theirs = pty.openpty()
    command = [*ENVSERVER, "run", "coding", "-n", "2"]
    summary = subprocess.check_output(command, stderr=theirs, env=variables(data, TERM="xterm"))
    assert b"2/2" in os.read(ours, 1 << 16)
    assert b"2 episodes in" in summary
    os.close(ours)
    os.close(theirs)


def test_run_counts_the_unscored_apart_and_fails(envserver, task_file):
    tasks = task_file({}, {"id": "broken", "setup": "raise ModuleNotFoundError"})
    result = envserver("run", "coding", ENVSERVER_TASKS=str(tasks))
    assert "mean reward 1.000, 1 unscored" in result.stdout
    assert result.returncode == 1


def test_show_prints_the_submission_and_the_graders_output_as_text(envserver, task_file):
    wrong = "def double(n):\n    return n  # \x1b[2J [bold]\n"
    tasks = task_file({"solution": wrong})
    report = envserver("run", "coding", "--tasks", tasks, "--trust-tasks", "--json")
    trajectory_id = json.loads(report.stdout)["outcomes"][0]["trajectory_id"]
    shown = envserver("show", trajectory_id).stdout
    assert "return n  # \\x1b[2J [bold]" in shown.partition("Submitted file solution.py")[2]
    assert "AssertionError" in shown.partition("Grader's output")[2]
    assert "\x1b" not in shown
    end = json.loads(envserver("show", "last", "--json").stdout)["end"]
    assert end["submitted_files"]["solution.py"]["text"] == wrong


def test_check_covers_every_split_and_fails_on_a_rejection(envserver, task_file):
    tasks = task_file({}, {"id": "wrong", "split": "test", "tests": "assert double(1) == 3"})
    result = envserver("check", "coding", "--tasks", f"coding={tasks}", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["tasks"], report["valid"]) == (1, 2, 1)
    assert report["rejected"][0]["task_id"] == "wrong"
    assert "reference solution earns 0" in report["rejected"][0]["reason"]
    assert envserver("check", "coding", "--tasks", tasks, "--task", "double").returncode == 0


@pytest.mark.slow
def test_columns_can_be_mapped_and_a_split_held_out(envserver, tmp_path):
    rows = [f"Add {n}.;assert add(1) == {n + 1};add = lambda x: x + {n}" for n in range(20)]
    path = tmp_path / "tasks.csv"
    path.write_bytes("\r\n".join(["\ufeffQuestion;Tests;Solution", "", *rows]).encode())
    common = ["run", "coding", "--tasks", path, "--map", "prompt=question", "--holdout", 0.5]
    train, test = (
        json.loads(envserver(*common, "--split", split, "--json").stdout)
        for split in ("train", "test")
    )
    assert train["episodes"] + test["episodes"] == 20
    assert train["mean_reward"] == test["mean_reward"] == 1


@pytest.mark.slow
def test_doctor_tries_the_backend_and_reports_each_limit(envserver):
    report = envserver("doctor", "--json", PIP_NO_INDEX="1").stdout
    backend = json.loads(report)["backends"]["namespace"]
    assert backend["available"]
    assert set(backend["limits"]) == {"memory", "processes", "cpu", "disk"}


@pytest.mark.slow
def test_doctor_reports_two_openenvs(envserver, tmp_path):
    for name in ("openenv", "openenv_core"):
        (tmp_path / f"{name}-1.dist-info").mkdir()
        (tmp_path / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    variables = {"PYTHONPATH": str(tmp_path), "PIP_NO_INDEX": "1"}
    report = envserver("doctor", "--backend=namespace", **variables).stdout
    assert "overwrite each other" in report


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run cooking", "No environment is named 'cooking'"),
        ("run coding --task nope", "No task has the id 'nope'"),
        ("run coding --policy best", "Unknown policy 'best'"),
        ("run coding --backend none", "Unknown backend 'none'"),
        ("run coding --limit memory=1", "Unknown limit 'memory'"),
        ("run coding --limit steps=0", "steps: Input should be greater"),
        ("run coding --tasks absent.csv", "absent.csv: cannot be read"),
        ("run coding --holdout 0.1", "Give one with --tasks"),
        ("run coding --data /proc/data", "Cannot write the data folder /proc/data"),
        ("check coding --level 9", "No task is of level 9"),
        ("serve --host 0.0.0.0", "needs --token"),
        ("show 20200101-1", "has no trajectory"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_clear_line(envserver, arguments, words):
    result = envserver(*arguments.split(), "--json")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert words in line


def test_a_bad_row_is_named_with_its_file_and_field(envserver, task_file):
    tasks = task_file({}, {"id": "b", "level": "hard"})
    ran = envserver("run", "coding", "--tasks", tasks, "--policy=noop")
    assert "my tasks.jsonl, row 2 (line 2), field 'level'" in ran.stderr
    assert ran.returncode == 0


def test_a_port_in_use_gets_one_line(envserver):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        stderr = envserver("serve", "--port", port).stderr
    assert stderr == f"envserver: Port {port} is in use. Choose another with --port.\n"
