"""Named runs, compared by task."""

import csv
import json

import pytest

from envserver.lake import Filter, LakeError
from tests.command_line import run_envserver
from tests.lake.planted import MARKUP


def test_only_tasks_that_both_runs_scored_are_compared(either_lake, planted):
    whole, *changed = either_lake.compare("first", "second")
    assert (whole["a"], whole["b"], whole["difference"], whole["tasks"]) == (0, 1, 1, 2)
    assert whole["low"] < 0 < whole["high"] == 1
    assert (whole["only_a"], whole["only_b"], whole["unscored_a"]) == (7, 0, 4)
    assert [(row["task_id"], row["episodes_a"], row["episodes_b"]) for row in changed] == [
        ("plain/0", 7, 2),
        ("plain/1", 6, 2),
    ]
    turned, _ = either_lake.compare("second", "first", Filter(task="plain/0"))
    assert (turned["difference"], turned["worse"], turned["better"]) == (-1, 1, 0)
    (same,) = either_lake.compare("first", "first")
    assert (same["difference"], same["low"]) == (0, -same["high"])


@pytest.mark.parametrize(
    ("runs", "where", "cause"),
    [
        (("first", "frist"), None, "no run 'frist'.*'second'"),
        (("first", MARKUP), None, "no scored task in common"),
        (("first", "second"), Filter(task="broken"), "'first' has no scored episode"),
        (("first", 2), None, "a run's name"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(lake, runs, where, cause):
    with pytest.raises(LakeError, match=cause):
        lake.compare(*runs, where)


@pytest.mark.slow
def test_two_named_runs_from_the_command_line(tmp_path):
    def run(*more):
        return run_envserver(tmp_path, "run", "math", "--group=2", *more).stdout

    def compare(*more):
        return run_envserver(tmp_path, "lake", "compare", *more).stdout

    assert "run =idle, on the split test." in run(
        "-n6", "--split=test", "--policy=noop", "--name==idle"
    )
    named = json.loads(run("-n8", "--split=test", "--name=oracle", "--json"))
    unnamed = json.loads(run("-n1", "--json"))
    assert (named["run"], named["split"], unnamed["split"]) == ("oracle", "test", "train")

    whole, *changed = json.loads(compare("=idle", "oracle", "--json"))
    assert (whole["difference"], whole["low"] > 0, whole["only_b"], len(changed)) == (1, True, 2, 6)
    assert len(list(csv.DictReader(compare("=idle", "oracle", "--csv").splitlines()))) == 7
    text = compare("=idle", "oracle")
    assert "0.000 in =idle, 1.000 in oracle" in text
    assert "2 tasks that only oracle has scored" in text
    assert json.loads(compare(unnamed["run"], unnamed["run"], "--json"))[0]["episodes_a"] == 2


@pytest.mark.slow
def test_other_tasks_under_the_same_ids_are_pointed_out(tmp_path):
    same = {"id": "same", "prompt": "Set x.", "tests": "assert x == 1", "solution": "x = 1"}
    for name in ("before", "after"):
        rows = [same, same | {"id": "other", "prompt": name}]
        (tasks := tmp_path / "tasks.json").write_text(json.dumps(rows))
        run_envserver(tmp_path, "run", "coding", "--tasks", tasks, "--name", name)
    text = run_envserver(tmp_path, "lake", "compare", "before", "after").stdout
    assert "on 2 tasks" in text
    assert "Not alike: 1 task " in text


def test_an_empty_name_is_refused(tmp_path):
    result = run_envserver(tmp_path, "run", "math", "--name=")
    assert (result.returncode, "--name is empty" in result.stderr) == (2, True)
