"""The analysis finds what was planted."""

import json

import pytest

from envserver.lake import Filter
from tests.command_line import run_envserver
from tests.lake.planted import COIN_TOSSES


def test_each_kind_of_failure_is_one_cluster_with_examples(lake, planted):
    clusters = lake.report("failures", Filter(kind="plain"))
    words = {
        "missing module": "ModuleNotFoundError",
        "missing program": "command not found",
        "syntax error": "syntax error",
        "long output": "tool_not_found",
    }
    assert len(clusters) == len(words)
    for name, word in words.items():
        (cluster,) = (each for each in clusters if word in each["cause"])
        assert cluster["episodes"] == len(planted.ids[name])
        assert cluster["examples"] == planted.ids[name][::-1][:3]
    (unscored,) = lake.report("failures", Filter(task="broken"))
    assert (unscored["episodes"], unscored["cause"][:6]) == (4, "Error:")


def test_near_duplicates_are_grouped_and_other_episodes_are_not(lake, planted):
    (near,) = lake.report("duplicates", Filter(task="copied"))
    assert (near["trajectory_ids"], near["variants"]) == (planted.ids["near duplicate"], 4)
    exact = lake.report("duplicates")[0]
    assert (exact["trajectory_ids"], exact["variants"]) == (planted.ids["flaky"], 1)


def test_the_suspect_tasks_are_the_broken_ones(planted):
    found = json.loads(run_envserver(planted.data, "lake", "report", "suspects", "--json").stdout)
    assert [(row["task_id"], row["suspicion"]) for row in found] == [
        ("flaky", "same submission, different scores"),
        ("broken", "often unscored"),
        ("impossible", "never solved"),
        ("easy", "always solved"),
    ]
    assert found[0]["episodes"] == COIN_TOSSES


def test_a_rare_recovery_is_the_most_valuable(lake, planted):
    first, *others = lake.report("valuable", Filter(where="task_id != 'flaky'"))
    assert first["trajectory_id"] == planted.one("rare recovery")
    assert first["why"] == ["rare success", "recovery", "best of a group with spread"]
    assert {row["task_id"] for row in others if "spread" in row["why"][-1]} == {"copied", "forked"}


def test_rewards_and_costs_add_up(lake, planted):
    rewards = lake.report("rewards", Filter(task="hard"), by=["model", "task", "day"])
    assert sum(row["episodes"] for row in rewards) == 5
    (hard,) = lake.report("rewards", Filter(task="hard"), by="label.run")
    assert (hard["label.run"], hard["mean_reward"], hard["pass_rate"]) == ("first", 0.2, 0.2)
    (broken,) = lake.report("rewards", Filter(task="broken"))
    assert (broken["mean_reward"], broken["unscored"]) == (None, 4)
    (costs,) = lake.report("costs", Filter(tool="fly"))
    assert costs["steps"] == 5
    assert costs["cpu_s"] > 0
    assert costs["blob_bytes"] == len("".join(f"{n}\n" for n in range(1, 5001))) + 22


def test_tools_and_kinds_that_are_seldom_exercised_are_named(lake):
    seldom = {(row["what"], row["name"]) for row in lake.report("coverage") if row["seldom"]}
    assert seldom >= {("tool", "edit_file"), ("tool", "terminal"), ("task kind", "held-out")}
    assert not seldom & {("tool", "bash"), ("task kind", "plain")}


def test_pass_at_k_is_a_mean_over_tasks_up_to_their_usual_number_of_tries(lake):
    chosen = Filter(where="task_id IN ('hard', 'impossible', 'broken', 'held-out')")
    (whole,) = lake.report("rewards", chosen)
    rates = {name: rate for name, rate in whole.items() if "@" in name}
    assert rates == pytest.approx({"pass@1": 1.2 / 3, "pass@2": 0.4 / 2, "pass@4": 0.8 / 2})
    by_task = {row["task"]: row for row in lake.report("rewards", chosen, by="task")}
    assert [row["pass@5"] for row in by_task.values()] == [None, 1, None, None]
    assert (by_task["broken"]["pass@1"], by_task["held-out"]["pass@1"]) == (None, 1)
