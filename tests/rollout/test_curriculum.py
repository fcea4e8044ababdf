import itertools
import json
import random
from collections import Counter

import pytest

from envserver import Curriculum
from envserver_protocol.errors import EnvserverError
from tests.command_line import run_envserver

LEVELS = {f"{level}/{n}": level for level in (1, 2, 3, 5) for n in range(6)}


def offered(*arguments, **options):
    curriculum = Curriculum(*arguments, **options)
    curriculum.offer(LEVELS)
    return curriculum


def teach(curriculum, skill, groups, seed=0):
    """The learner mostly solves the levels below its skill, and its own half of the time."""
    dice, levels = random.Random(seed), []
    for number in range(groups):
        task_id = curriculum.draw(number)
        chance = 0.95 if LEVELS[task_id] < skill else 0.45 if LEVELS[task_id] == skill else 0.02
        rewards = [float(dice.random() < chance) for _ in range(8)]
        curriculum.record(task_id, rewards, int(sum(rewards)))
        levels.append(curriculum.level)
    return [level for level, _ in itertools.groupby(levels)]


@pytest.mark.parametrize("seed", range(5))
def test_it_follows_a_scripted_learner_up_and_down(seed):
    curriculum = offered()
    assert teach(curriculum, 1, 100, seed) == [1]
    assert teach(curriculum, 3, 100, seed) == [1, 2, 3]
    assert teach(curriculum, 9, 100, seed) == [3, 5]
    assert teach(curriculum, 2, 100, seed) == [5, 3, 2]
    assert teach(curriculum, 0, 100, seed) == [2, 1]


def test_it_favours_spread_and_reviews_lower_levels():
    curriculum = offered(window=6)
    for n in range(6):
        curriculum.record(f"1/{n}", [1, 1], 2)
    for n, rewards in enumerate([[0, 1], [0.2, 0.7], [0, 0], [1, 1], [0, 0]]):
        curriculum.record(f"2/{n}", rewards, rewards.count(1))
    drawn = Counter(map(curriculum.draw, range(4000)))
    assert drawn["2/0"] > 1.5 * drawn["2/1"] > 4 * max(drawn["2/2"], drawn["2/3"]) > 0
    assert drawn["2/5"] == pytest.approx(drawn["2/0"], rel=0.15)  # not yet played
    assert sum(drawn[f"1/{n}"] for n in range(6)) == pytest.approx(600, rel=0.15)


def test_unscored_groups_and_other_levels_do_not_move_it():
    curriculum = offered(window=1)
    curriculum.record("1/0", [], 0)
    curriculum.record("3/0", [1], 1)
    assert (curriculum.level, curriculum.groups) == (1, 1)


def test_a_restored_one_goes_on_as_the_original_does(tmp_path):
    original = offered(tmp_path / "new" / "c.json")
    teach(original, 3, 45)
    original.save()
    restored = offered(tmp_path / "new" / "c.json")
    assert restored.level == original.level > 1
    for each in (original, restored):
        teach(each, 9, 12)
    assert list(map(restored.draw, range(50))) == list(map(original.draw, range(50)))

    restored.offer({"a": None, "b": 2})
    assert restored.level == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"level": 2}', "is not a curriculum"), ('{"envserver_curriculum": 2}', "has format 2")],
)
def test_another_file_is_refused_and_left_alone(tmp_path, content, message):
    (tmp_path / "c.json").write_text(content)
    with pytest.raises(EnvserverError, match=message):
        Curriculum(tmp_path / "c.json")
    assert (tmp_path / "c.json").read_text() == content


@pytest.mark.slow
def test_run_takes_it_up_with_the_oracle_and_down_with_idling(tmp_path):
    row = {"prompt": "Write f.", "tests": "assert f() == 1", "solution": "def f(): return 1"}
    rows = [{"id": f"t{level}", "level": level, **row} for level in (1, 2)]
    (tmp_path / "tasks.json").write_text(json.dumps(rows))

    def played(policy):
        options = ["--tasks=tasks.json", "--curriculum=c.json", "-n30", "--concurrency=2", "--json"]
        done = run_envserver(tmp_path, "run", "coding", "--policy", policy, *options, cwd=tmp_path)
        return [each["task_id"] for each in json.loads(done.stdout)["outcomes"]]

    tasks = played("oracle")
    assert tasks[:16] == ["t1"] * 16
    assert "t2" in tasks
    assert Curriculum(tmp_path / "c.json").level == 2
    played("noop")
    assert Curriculum(tmp_path / "c.json").level == 1


@pytest.mark.parametrize(
    ("rest", "cause"),
    [("\n", "line 2"), ('"recent": [70]}', "recent: Input should be less than or equal to 1")],
)
def test_the_damage_to_a_file_is_named(tmp_path, rest, cause):
    (tmp_path / "curriculum.json").write_text('{"envserver_curriculum": 1, ' + rest)
    with pytest.raises(EnvserverError, match=cause):
        Curriculum(tmp_path / "curriculum.json")


def test_a_reward_that_is_nan_is_refused_and_teaches_nothing():
    curriculum = Curriculum()
    curriculum.offer({"a": 1})
    with pytest.raises(EnvserverError, match="Leave out the unscored"):
        curriculum.record("a", [1, float("nan")], 1)
    assert curriculum.groups == 0
