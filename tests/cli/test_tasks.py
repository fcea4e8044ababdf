"""`envserver tasks`, and the other commands and clients on a large source."""

import json

import httpx
import pytest

from envserver.tasks.source import SMALL_ROWS
from envserver_client import Env
from envserver_client.target import Target
from tests.command_line import run_envserver, served

LATE = range(100, 110)


def function(n, **more):
    solution, tests = f"def f():\n    return {n}", f"assert f() == {n}, 'a hidden test'"
    return {"id": n, "prompt": f"Return {n}.", "solution": solution, "tests": tests, **more}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def large(tmp_path):
    """The scan's sample misses its broken rows."""
    rows = [function(n) for n in range(SMALL_ROWS + 50)]
    rows[LATE.start : LATE.stop] = [function(n, tests=f"assert f({n}") for n in LATE]
    return write(tmp_path / "large.jsonl", rows)


def test_it_says_what_a_source_holds(tmp_path):
    rows = [function(0, level=1), function(1, level=2), function(2, split="test")]
    rows += [function(3, tests="f(3"), function(4, tests="g(x, 4"), function(5, timeout=1)]
    path = write(tmp_path / "t.jsonl", rows)
    report = json.loads(run_envserver(tmp_path / "data", "tasks", path, "--json").stdout)
    assert (report["environment"], report["formats"]) == ("coding", ["envserver's format"])
    assert report["splits"] == {
        "train": {"tasks": 2, "levels": {"1": 1, "2": 1}},
        "test": {"tasks": 1, "levels": {"none": 1}},
    }
    assert [group["ids"] for group in report["left_out"]] == [["3", "4"], ["5"]]
    assert "a hidden test" not in json.dumps(report)

    text = run_envserver(
        tmp_path / "data", "tasks", path, "--map=ignore=timeout", "--task=5"
    ).stdout
    for part in (
        "train: 3 (no level: 1, level 1: 1",
        "2 rows: 3, 4",
        "Return 5.",
        "submit(answer)",
    ):
        assert part in text


def test_it_finds_the_environment_or_says_that_there_is_none(tmp_path):
    paragraph = {"title": "Ada", "paragraph_text": "Born in Lisbon.", "is_supporting": True}
    question = {"question": "Where?", "answer": "Lisbon"}
    path = write(tmp_path / "t.jsonl", [question | {"paragraphs": [paragraph]}])
    assert "research\nFormat: MuSiQue" in run_envserver(tmp_path / "data", "tasks", path).stdout
    found = run_envserver(tmp_path / "data", "tasks", write(path, [question]))
    assert "math\nFormat: GSM8K" in found.stdout
    write(path, [question | {"choices": ["Lisbon", "Porto"]}])
    refused = run_envserver(tmp_path / "data", "tasks", path)
    assert refused.returncode == 2
    assert "multiple-choice question, and no installed environment serves" in refused.stderr
    missing = run_envserver(tmp_path / "data", "tasks", tmp_path / "absent.json")
    assert missing.stderr.startswith(f"envserver: {tmp_path}/absent.json: cannot be read")


def test_check_and_tasks_name_the_rows_that_fail_late(tmp_path, large):
    data = tmp_path / "data"
    report = json.loads(run_envserver(data, "tasks", large, "-n", 105, "--json").stdout)
    assert [group["ids"] for group in report["left_out"]] == [list(map(str, LATE[:5]))]
    assert (report["tasks"], report["unparsed"]) == (SMALL_ROWS + 45, SMALL_ROWS - 55)
    checked = run_envserver(data, "check", "coding", "--tasks", large, "-n", 1, "--repeats", 1)
    assert "1 valid" in checked.stdout
    assert "Left out: 104." in checked.stderr
    assert "Indexing" not in checked.stderr


def test_a_large_source_is_served_run_and_trained_on(tmp_path, large):
    data = tmp_path / "data"
    with served(data, "coding", "--tasks", large) as server, Env(server.url) as env:
        chosen = [env.reset(**how).observation.task_id for how in ({"seed": 105}, {"index": 105})]
        assert chosen[0] == chosen[1]
        assert int(chosen[0]) not in LATE
        page = httpx.get(f"{server.url}/web?search=204", trust_env=False).text
        assert "12 tasks" in page
        assert "Return 204." in page
        options = ("--url", server.url, "--tasks", large, "--json")
        for choice, expected in (("-n2", {"0", "1"}), ("--task=2040", {"2040"})):
            summary = json.loads(run_envserver(data, "run", "coding", choice, *options).stdout)
            assert {each["task_id"] for each in summary["outcomes"]} == expected
            assert summary["mean_reward"] == 1

        pytest.importorskip("datasets")
        from envserver_client import trl
        from envserver_client.background import blocking
        from envserver_client.training.tasks import TaskIndex

        dataset, on_another_rank = (trl.dataset("coding", server.url) for _ in range(2))
        known = blocking(TaskIndex.of("coding", Target.of("coding", server.url, None)))
        assert (len(dataset), dataset["task_id"][7]) == (SMALL_ROWS + 50, "7")
        for row in (dataset[101], trl.dataset("coding", server.url, size=3).to_list()[0]):
            assert int(row["task_id"]) not in LATE
            assert known.find(row).prompt == row["prompt"][0]["content"]
        assert dataset[101] == on_another_rank[101]
    (log,) = (data / "indexes").glob("*.jsonl")
    assert len(log.read_text().splitlines()) == 2  # so no other of the broken rows was parsed
