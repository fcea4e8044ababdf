"""reasoning-gym's puzzles: how they are made, and what their scorers are allowed to see."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from envserver import EnvserverError
from envserver.check.soundness import check_tasks
from envserver.environment.loading import load_environment
from envserver.rollout.scripted import play
from envserver_protocol.requests import Reset
from envserver_reasoning import environment
from envserver_reasoning.generating import Generating
from envserver_reasoning.generators import CHOICE, LEFT_OUT, SCREENS, SERVED
from envserver_reasoning.reading import answers_in, is_same
from tests.programs import missing

README = Path(__file__).parents[2] / "envs/reasoning/README.md"
EXECUTING = """
    countdown intermediate_integration n_queens polynomial_multiplication puzzle24
    simple_integration
"""


@pytest.fixture
def loaded():
    if importlib.util.find_spec("reasoning_gym") is None:
        missing("reasoning-gym is not installed; `make test ALL=1` installs it")
    return load_environment("reasoning")


@pytest.fixture
async def manager(loaded, start_manager, images):
    return await start_manager(loaded, images=images)


@pytest.mark.parametrize(
    ("reference", "reply", "is_right"),
    [
        ("1200", "So:\n<answer> 1,200.0 </answer>", True),
        ("True", "I must use <answer> and </answer>. <answer>true</answer>", True),
        ("True", "The answer is **True**.", True),
        ("['1', '2']", "\\boxed{[1,2]}", True),
        ("1 2\n3 4", "<answer>\n```\n1  2\n3 4\n```\n</answer>", True),
        ("1 2\n3 4", "<answer>1 2 3 4</answer>", False),
        ("5", "<answer>5 or 6</answer>", False),
        ("5", "<answer>6</answer><answer>5</answer>", False),
        ("5", "Answer: 6\nAnswer: 5", False),
        ("5", "I must use `<answer>` and `</answer>`. <answer>5</answer>", True),
        ("5", "It goes in <answer></answer> tags. <answer>$5$</answer>", True),
        ("5", "**Answer: 5**", True),
        ("5", "The answer is \\(5\\).", True),
        ("and", "<answer>and</answer>", True),
        ("5", "15", False),
        ("5", "", False),
    ],
)
def test_an_answer_must_be_the_right_one_and_nothing_more(reference, reply, is_right):
    assert all(is_same(each, reference) for each in answers_in(reply)) == is_right


@pytest.mark.parametrize("generator", EXECUTING.split())
@pytest.mark.parametrize(
    "code", ["entry", "exit(10)", "x.args", "1 .real", "S('1')", "Integral(x, x)", "chr(9)", "[x]"]
)
def test_no_code_passes_the_screen_of_a_scorer_that_executes_it(generator, code):
    assert not SCREENS[generator].fullmatch(code)


def test_loading_it_makes_no_puzzle_and_imports_no_library():
    code = """
import subprocess, sys
from envserver.environment.loading import load_environment
subprocess.Popen = None
catalog = load_environment("reasoning").catalog
print(len(catalog.across_splits()), bool(catalog.versions()), "reasoning_gym" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == f"{1100 * len(SERVED)} True False\n"


def test_generators_can_be_chosen_and_those_left_out_say_why(monkeypatch):
    monkeypatch.setenv(CHOICE, "sudoku, gcd")
    ids = list(load_environment("reasoning").catalog.ids("test"))
    assert (ids[:3], len(ids)) == (["sudoku/1000", "gcd/1000", "sudoku/1001"], 200)
    for name, reason in LEFT_OUT.items():
        assert f"| `{name}` | {reason} |" in README.read_text()
        monkeypatch.setenv(CHOICE, name)
        with pytest.raises(EnvserverError, match=reason):
            load_environment("reasoning")


@pytest.mark.slow
def test_a_puzzle_is_the_same_in_every_process_and_in_any_order(loaded, sample):
    wanted = [(name, index) for name in sample(SERVED, 10) for index in (0, 7, 1099)]
    forwards, backwards = Generating(), Generating()
    made = {each: forwards.puzzle(*each) for each in wanted}
    assert all(made.values())
    assert [each for each in reversed(wanted) if backwards.puzzle(*each) != made[each]] == []
    forwards.close()
    backwards.close()


@pytest.mark.slow
async def test_the_generators_pass_the_check(loaded, manager, sample):
    resets = [Reset(task_id=f"{name}/{i}") for name in sample(SERVED, 10) for i in (0, 1000)]
    report = await check_tasks(manager, loaded, resets)
    assert (report.rejected, report.valid) == ([], len(resets))


async def reward_of(manager, loaded, task_id, answer):
    def script(_, agent):
        return agent.say(f"<answer>{answer}</answer>")

    return (await play(manager, loaded, Reset(task_id=task_id), script)).reward


@pytest.mark.slow
async def test_each_scorer_accepts_the_reference_and_no_other_puzzles(
    loaded, manager, sample, monkeypatch
):
    monkeypatch.setattr(environment, "is_same", lambda *_: False)
    misgraded = []
    for name in sample(list(SCREENS), 8):
        own, *others = (loaded.catalog.with_id(f"{name}/{index}") for index in range(6))
        other = next(each for each in others if each.reference != own.reference)
        for task, answer, reward in [(own, own, 1), (other, other, 1), (own, other, 0)]:
            if answer.reference == "No":  # of `knight_swap`, which needs no scorer
                continue
            if await reward_of(manager, loaded, task.id, answer.reference) != reward:
                misgraded.append((task.id, answer.reference, reward))
    assert misgraded == []


@pytest.mark.slow
async def test_another_right_answer_pays_and_what_fools_a_scorer_does_not(loaded, manager):
    def right(task_id):
        return loaded.catalog.with_id(task_id).reference

    for task_id, answer, reward in [
        ("countdown/1", f"({right('countdown/1')})", 1),
        ("simple_integration/1", right("simple_integration/1") + " + 5", 1),
        ("simple_integration/1", "9**9**9**9", 0),
        ("puzzle24/1", "1*2*3*4", 0),
        ("coin_flip/1", "0", 0),
        ("game_of_life_halting/1", "perhaps", 0),
        ("n_queens/1", "[row.split() for row in entry['answer'].splitlines()]", 0),
    ]:
        assert await reward_of(manager, loaded, task_id, answer) == reward, task_id
