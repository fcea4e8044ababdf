"""Regrading, and the replay buffer. `tests/training/test_exports.py` has relabelling."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from benchmarks.made_up_episodes import EPISODES_A_DAY, write_episodes
from envserver.lake import Filter, Lake, LakeError
from envserver_client import Env
from tests.command_line import run_envserver, served
from tests.lake.planted import bash, play, write_tasks

pytestmark = pytest.mark.slow


def regrade(data, *arguments):
    result = run_envserver(data, "lake", "regrade", *arguments, "--json")
    return result.returncode, *json.loads(result.stdout)


def rewards_of(lake, task):
    rows = lake.episodes(Filter(task=task))
    assert all(row["reward"] == row["grades"][-1]["reward"] for row in rows)
    return [[grade["reward"] for grade in row["grades"]] for row in rows[::-1]]


def test_a_repaired_verifier_adds_a_score_and_keeps_the_old_one(lake, planted, tmp_path):
    repairs = {
        "impossible": {"tests": "assert f() == 1"},
        "broken": {"setup": ""},
        "forked": {"tests": "assert f() == 7"},
        "easy": {"prompt": "Another task."},
    }
    tasks = write_tasks(tmp_path / "repaired.json", **repairs)
    chosen = f"--where=task_id IN {list(repairs)}"
    status, done = regrade(planted.data, "coding", "--tasks", tasks, chosen)
    assert (status, done["episodes"], done["changed"]) == (1, 13, 12)
    assert [("another prompt" in why, count) for why, count in done["skipped"].items()] == [
        (True, 5)
    ]
    assert rewards_of(lake, "impossible") == [[0, 1]] * 4
    assert rewards_of(lake, "broken") == [[1]] * 4
    assert rewards_of(lake, "forked") == [[0, 0], [1, 0], [1, 0], [1, 0], [0, 1]]
    assert rewards_of(lake, "easy") == [[1]] * 5
    assert len(lake.episodes()) == len(planted.every_id)
    assert lake.export("sft", tmp_path / "out", Filter(task="impossible"))["rows"] == 4


def test_the_submission_is_graded_and_not_what_its_steps_would_write_now(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    with served(data, "coding", "--tasks", tasks) as server, Env(server.url) as env:
        play(env, "easy", bash('echo "f = lambda: $(date +%s%N)" > solution.py'))
    number = next(data.glob("blobs/*/*")).read_text().split()[-1]
    write_tasks(tasks, easy={"tests": f"assert f() == {number}"})
    assert regrade(data, "coding", "--tasks", tasks) == (
        0,
        {"episodes": 1, "changed": 1, "skipped": {}},
    )


def test_an_episode_on_a_broken_task_is_scored_only_once_that_is_mended(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    with served(data, "coding", "--tasks", tasks) as server, Env(server.url) as env:
        play(env, "impossible", bash("echo 'f = lambda: 1' > solution.py"))
    _, done = regrade(data, "coding", "--tasks", tasks)
    assert done["skipped"] == {"Its task is broken, and has not changed since.": 1}
    write_tasks(tasks, impossible={"tests": "assert f() == 1"})
    assert regrade(data, "coding", "--tasks", tasks)[1]["changed"] == 1


def test_new_weights_need_no_sandbox_and_start_from_the_outcome(lake, planted, tmp_path):
    rewards = tmp_path / "rewards.toml"
    for budget in (6, 30):
        rewards.write_text(f"format = 1\n[weights]\nsteps = 1\n[budgets]\nsteps = {budget}")
        assert regrade(planted.data, "--rewards", rewards, "--task=hard")[1]["changed"] == 1
    assert rewards_of(lake, "hard") == [[0, 0, 0]] * 4 + [[1, 0.75, pytest.approx(0.95)]]
    assert lake.episodes(Filter(task="hard"), limit=1)[0]["result"] == "passed"
    _, unshaped = regrade(planted.data, "coding", "--tasks", planted.tasks, "--task=hard")
    assert ["was shaped" in why for why in unshaped["skipped"]] == [True]

    rewards.write_text("format = 1\n[constraints]\nsteps_used = {max = 1}")
    regrade(planted.data, "--rewards", rewards, "--task=hard")
    with pytest.raises(LakeError, match="Nothing is exported"):
        lake.export("sft", tmp_path / "out", Filter(task="hard"))


def test_the_buffer_samples_by_priority(lake, planted):
    buffer = lake.replay_buffer(Filter(task="hard"), half_life=None, seed=0)
    rare = planted.one("rare recovery")
    rows = buffer.sample(400)
    assert Counter(row["trajectory_id"] for row in rows)[rare] == pytest.approx(184, abs=35)
    row = next(row for row in rows if row["trajectory_id"] == rare)
    assert (row["reward"], len(row["messages"])) == (1, 9)
    assert row["probability"] == pytest.approx(0.85 / 1.85)

    buffer.update(dict.fromkeys(planted.ids["common failure"], 0))
    buffer.refresh()
    assert {row["trajectory_id"] for row in buffer.sample(20)} == {rare}
    with pytest.raises(LakeError, match="not negative"):
        buffer.update({rare: -1})
    with pytest.raises(LakeError, match="no scored episode"):
        lake.replay_buffer(Filter(task="held-out")).sample(1)


def test_the_buffer_halves_a_chance_with_age_and_takes_in_new_episodes(tmp_path):
    write_episodes(tmp_path, range(1))
    with Lake(tmp_path) as lake:
        buffer = lake.replay_buffer(priority="1", half_life=timedelta(hours=12), seed=0)
        write_episodes(tmp_path, range(EPISODES_A_DAY, EPISODES_A_DAY + 1))
        buffer.refresh()
        chances = {row["trajectory_id"][:8]: row["probability"] for row in buffer.sample(50)}
    assert chances == pytest.approx({"20260101": 0.2, "20260102": 0.8})
