"""`check` passes sound function tasks, and says truly what is wrong with the others."""

import pytest

from envserver_coding.functions.generated import generated_tasks
from envserver_coding.functions.generated.catalog import FAMILIES
from tests.coding.playing import task_of, tasks_in
from tests.programs import need_data

RIGHT = "def f(x): return x + 1"
UNSOUND = {
    "no solution": (task_of(), "There is no reference solution"),
    "wrong solution": (task_of(solution="def f(x): return x"), "earns 0, not 1. Wrong answer."),
    "solved by the starter": (task_of(solution=RIGHT, starter=RIGHT), "Doing nothing earns 1"),
    "broken setup": (task_of(solution=RIGHT, setup="import absent"), "ModuleNotFoundError"),
    "no call": (task_of("assert callable(f)", solution=RIGHT), "never call the submission"),
    "any object passes": (task_of("assert f(1)", solution=RIGHT), "equals everything' earns 1"),
    "a huge argument": (
        task_of("assert f(1) and f(bytes(1 << 25))", solution="def f(x): return 1"),
        "an argument that is too large",
    ),
}
ONE_OF_EACH_FAMILY = generated_tasks()[: len(FAMILIES)]


@pytest.mark.parametrize("name", UNSOUND)
async def test_an_unsound_task_is_rejected(player, name):
    task, reason = UNSOUND[name]
    assert reason in (await player.rejections(task))[task.id]


async def test_each_family_is_solved_by_its_reference(player):
    for task in ONE_OF_EACH_FAMILY:
        assert (await player.submit(task, task.solution)).reward == 1, task.id


async def test_a_sound_task_is_accepted(player):
    assert await player.rejections(ONE_OF_EACH_FAMILY[0]) == {}


@pytest.mark.slow
async def test_a_generated_task_of_every_other_family_is_sound(player):
    assert await player.rejections(*ONE_OF_EACH_FAMILY[1::2]) == {}


@pytest.mark.slow
@pytest.mark.timeout(1200)
async def test_a_tenth_of_humaneval_is_checked_in_full(player):
    tasks = tasks_in(need_data("humaneval/HumanEval.jsonl.gz"))
    assert (len(tasks), await player.rejections(*tasks[2::10])) == (164, {})


@pytest.mark.slow
@pytest.mark.timeout(2400)
async def test_mbpps_references_pass_and_a_fortieth_of_it_is_checked_in_full(player, sample):
    tasks = tasks_in(need_data("mbpp/sanitized-mbpp.json"))
    scores = {task.id: await player.submit(task, task.solution) for task in sample(tasks, 10)}
    failed = [task_id for task_id, score in scores.items() if score.reward != 1]
    rejections = {*failed, *await player.rejections(*sample(tasks[::40], 4))}
    assert len(tasks) == 427
    assert len(rejections) <= 3, rejections
