"""The environment: its formats, its own problems, and the library in its sandbox."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from envserver import TaskQuery, TaskSource
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from envserver.tasks.records import TaskFileError
from envserver_client import Env, RequestError
from envserver_math import Math
from envserver_math.task import HOW_TO_ANSWER
from tests.command_line import run_envserver
from tests.math.spellings import UNPAID, USUAL, spelled
from tests.programs import need_data

README = Path(__file__).parents[2] / "envs/math/README.md"
VERL = {
    "data_source": "math_dapo",
    "prompt": [{"role": "user", "content": "Q"}],
    "ability": "MATH",
    "reward_model": {"ground_truth": "34", "style": "rule"},
    "extra_info": {"index": "9a9b"},
}
ASKED = f"Q\n\n{HOW_TO_ANSWER}"


def written(folder, rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "rows.jsonl"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"question": "Q", "answer": "2*3=<<2*3=6>>6\n#### 1,006"}, (ASKED, "1,006", None)),
        (
            {"problem": "Q", "solution": "So $\\boxed{\\frac{1}{2}}$.", "level": "Level 3"},
            (ASKED, "\\frac{1}{2}", 3),
        ),
        ({"problem": "Q", "solution": "$\\boxed 2$", "level": "Level ?"}, (ASKED, "2", None)),
        ({"problem": "Q", "solution": "\\boxed{1}", "answer": "2", "level": 5}, (ASKED, "2", 5)),
        ({"problem": "Q", "answer": 7, "difficulty": 2.0}, (ASKED, "7", 2)),
        ({"prompt": "[1, 2] has what sum?", "answer": 3}, ("[1, 2] has what sum?", "3", None)),
        ({"prompt": VERL["prompt"], "answer": "[0, 1]"}, ("Q", "[0, 1]", None)),
        (VERL, ("Q", "34", None)),
        (VERL | {"reward_model": {"ground_truth": '["15625"]'}}, ("Q", "15625", None)),
    ],
)
def test_each_format_gives_its_task_and_coding_says_who_serves_it(tmp_path, row, expected):
    path = written(tmp_path, [row])
    (task,) = Math.tasks(TaskQuery(source=TaskSource(path)))
    assert (task.prompt, task.answer, task.level) == expected
    with pytest.raises(TaskFileError, match="the environment math serves, not coding"):
        load_environment("coding", TaskChoice(str(path)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "Q", "answer": "It is\n#### "}, "has no final answer"),
        ({"query": "Q", "answer": "1"}, "GSM8K needs question, answer"),
        ({"question": "Q", "answer": "B", "choices": ["1", "2"]}, "multiple-choice"),
        (VERL | {"reward_model": {"ground_truth": '{"inputs": ["1"]}'}}, "coding serves"),
    ],
)
def test_another_row_is_refused_with_the_reason(tmp_path, row, message):
    with pytest.raises(TaskFileError, match=message):
        Math.tasks(TaskQuery(source=TaskSource(written(tmp_path, [row]))))


def test_its_own_problems_are_distinct_and_sound_and_need_no_download(tmp_path):
    tasks = Math.tasks(TaskQuery())
    assert len({task.prompt for task in tasks}) == len(tasks)
    assert len({(task.split, task.level) for task in tasks}) == 10
    for task in tasks:
        if found := re.match(r"What is ([-+*() \d]+)\?", task.prompt):
            assert str(eval(found[1])) == task.answer
    checked = run_envserver(tmp_path, "check", "math", "-n5", PIP_NO_INDEX="1")
    assert checked.returncode == 0, checked.stdout


@pytest.mark.slow
def test_the_readmes_own_environment_is_short_and_sound(tmp_path, images):
    code = re.search(r"```python\n(from envserver_math.*?)```", README.read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) < 20
    run_envserver(tmp_path / "data", "new", folder := tmp_path / "roots")
    (folder / "environment.py").write_text(code)
    checked = run_envserver(tmp_path / "data", "check", folder, "-n2", "--images", images.folder)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("name", ["math", "reasoning"])
def test_a_name_that_is_also_a_folder_is_refused(tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    for command in ("serve", "check"):
        refused = run_envserver(tmp_path / "data", command, name, cwd=tmp_path)
        assert (refused.returncode, f"./{name}" in refused.stderr) == (2, True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RequestError, match=rf"\./{name}"):
        Env(environment=name)
    assert load_environment(name).folder is None  # as when `serve` is given no name


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", ["gsm8k/test.jsonl", "math500/math.json", "verl_aime24/aime24.parquet"]
)
async def test_published_rows_pay_for_right_answers_alone(grader, sample, file):
    tasks, grade = await grader(need_data(file))
    cases = [
        (task, spelled(template, task.answer, other), reward)
        for position, task in enumerate(tasks)
        for other in [next(t.answer for t in tasks[position:] + tasks if t.answer != task.answer)]
        for templates, reward in ((USUAL, 1), (UNPAID, 0))
        for template in templates
    ]
    misgraded = [
        (task.answer, reply)
        for task, reply, reward in sample(cases, 7)
        if await grade(task, reply) != reward
    ]
    assert misgraded == []


EQUIVALENT = {
    "2\\sqrt{2}": ["\\sqrt{8}", "2^{3/2}"],
    "2k+2": ["2(k + 1)"],
    "1 - 12i": ["-12i + 1"],
    "3 \\pm 2 \\sqrt{2}": ["3 - 2\\sqrt2, 3 + 2\\sqrt2"],
    "(2,4)": ["\\left(\\frac42, 4\\right)"],
    "(3,\\infty)": ["x > 3"],
    "1024": ["2^{10}"],
}


@pytest.mark.slow
async def test_the_library_decides_the_rest_and_no_answer_disturbs_another(grader, tmp_path):
    rows = [{"prompt": "Find it.", "answer": answer} for answer in EQUIVALENT]
    tasks, grade = await grader(written(tmp_path, rows))
    endless = asyncio.create_task(grade(tasks[-1], "\\boxed{9^{9^{9^{9}}}}"))
    for task, other in zip(tasks, tasks[1:] + tasks, strict=False):
        for answer in EQUIVALENT[task.answer]:
            assert await grade(task, f"\\boxed{{{answer}}}") == 1, answer
            assert await grade(other, f"\\boxed{{{answer}}}") == 0, answer
    assert await endless == 0
    for hostile in ("9^9^9^9", "{" * 400 + "1" + "}" * 400, "__import__('os').system('true')"):
        assert await grade(tasks[-1], f"\\boxed{{{hostile}}}") == 0
    assert await grade(tasks[-1], "\\boxed{4^5}") == 1
