import json
import warnings

import pytest

from envserver import TaskSource
from envserver.tasks.source import TaskFileError
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask
from tests.programs import need_data

HUMANEVAL = {
    "task_id": "Sample/0",
    "prompt": 'def twice(x):\n    return 2 * x\n\n\ndef halve(x):\n    """Undo twice."""\n',
    "entry_point": "halve",
    "canonical_solution": "    return x // 2\n",
    "test": "def check(candidate):\n    assert candidate(twice(21)) == 21\n",
}
MBPP = {
    "task_id": 7,
    "prompt": "Write a function to find the area of a square.",
    "code": "def times(a, b):\n  return a * b\ndef area(side, unit=1):\n  return times(side, side)",
    "test_imports": ["import math"],
    "test_list": ["assert area(3) == 9", "assert math.isclose(area(0.5), 0.25)"],
}
OWN = {"prompt": "Add two numbers.", "tests": "assert add(1, 2) == 3"}
ADD = "def add(a, b):\n    return a + b\n"


@pytest.fixture
def parse(tmp_path):
    def parse_one(row, **options) -> FunctionTask:
        path = tmp_path / "tasks.json"
        path.write_text(json.dumps([row]))
        return TaskSource(path, **options).load_formats("coding", FunctionTask)[0]

    return parse_one


def passes(task: FunctionTask, code: str) -> bool:
    """Run the steps of the checker in this process. Only for the samples written in this file."""
    submission, checker = {}, {}
    exec(code, submission)
    exec(task.setup, checker)
    checker |= {name: submission[name] for name in task.entry_points}
    try:
        exec(task.tests, checker)
    except (AssertionError, NotImplementedError):
        return False
    return True


SOUND_ROWS = {
    "humaneval": HUMANEVAL,
    "humaneval without a last newline": HUMANEVAL | {"prompt": HUMANEVAL["prompt"].rstrip()},
    "mbpp": MBPP,
    "mbpp shadowing a builtin": MBPP
    | {"code": "def sum(a, b):\n  return a + b", "test_list": ["assert sum(1, 2) == 3"]},
    "mbpp tests using an import of the code": MBPP
    | {"code": "import math\n" + MBPP["code"], "test_imports": []},
    "full mbpp": {
        "text": "Add.",
        "code": "def add(a, b):\r\n\treturn a + b",
        "test_setup_code": "two = 2",
        "test_list": ["assert add(1, two) == 3"],
    },
    "full mbpp with setup that calls the code": {
        "text": "Add.",
        "code": ADD,
        "test_setup_code": "three = add(1, 2)",
        "test_list": ["assert three == 3"],
    },
    "own": OWN | {"solution": ADD},
    "own with annotations": OWN
    | {"solution": "from typing import Any\ndef add(a: Any, b):\n    return a + b"},
    "own with a list of tests and a setup": OWN
    | {"solution": ADD, "setup": "two = 2", "tests": ["x = add(1, two)", "assert x == 3"]},
}


@pytest.mark.parametrize("name", SOUND_ROWS)
def test_the_solution_passes_and_the_starter_does_not(parse, name):
    task = parse(SOUND_ROWS[name])

    assert passes(task, task.solution)
    assert not passes(task, task.files[SOLUTION_FILE])
    assert task.split == "train"
    last_line = task.solution.strip().splitlines()[-1].strip()
    assert last_line not in task.prompt + task.setup + task.files[SOLUTION_FILE]


def test_humaneval_starts_from_its_prompt(parse):
    task = parse(HUMANEVAL)
    assert (task.id, task.entry_points) == ("Sample/0", ("halve",))
    assert task.files == {SOLUTION_FILE: HUMANEVAL["prompt"]}
    assert "Undo twice." in task.prompt


def test_humaneval_may_end_in_a_bare_def_and_lack_a_solution(parse):
    prompt = "def twice(x):\n    return 2 * x\n\ndef halve(x):\n"
    task = parse(HUMANEVAL | {"prompt": prompt, "canonical_solution": None})
    assert task.solution is None
    assert passes(task, prompt + "    return x // 2")


def test_mbpp_shows_only_the_signature_and_the_first_test(parse):
    task = parse(MBPP)
    assert (task.id, task.entry_points) == ("7", ("area",))
    assert task.files == {SOLUTION_FILE: "def area(side, unit=1):\n    raise NotImplementedError\n"}
    assert [test in task.prompt for test in MBPP["test_list"]] == [True, False]


def test_mbpp_hides_an_only_test(parse):
    assert "assert" not in parse(MBPP | {"test_list": ["assert area(3) == 9"]}).prompt


def test_our_own_format_keeps_its_optional_fields(parse):
    starter = "def add(a, b):\n    ...\n"
    task = parse(OWN | {"id": 1, "split": "test", "level": "2", "time_limit_s": 0.5})
    assert (task.id, task.split, task.level, task.time_limit_s) == ("1", "test", 2, 0.5)
    assert parse(OWN | {"starter": starter, "solution": ADD}).files == {SOLUTION_FILE: starter}


def test_a_task_with_no_code_still_tells_the_model_what_to_define(parse):
    task = parse(OWN)
    assert task.files == {SOLUTION_FILE: ""}
    assert "`add`" in task.prompt


@pytest.mark.parametrize(
    ("fields", "entry_points"),
    [
        ({"tests": "import math\nfor x in [1]:\n  assert math.isclose(f(x), abs(x))"}, ("f",)),
        ({"tests": "def test_it():\n  assert f(1)"}, ("f",)),
        ({"tests": "assert f(g(1))", "entry_point": ["f", "g"]}, ("f", "g")),
        ({"tests": "assert f(g(1))", "entry_point": "f, g"}, ("f", "g")),
        ({"tests": "assert f(g(1))", "starter": "def f(x): ...\ndef g(x):"}, ("f", "g")),
        ({"tests": "assert f(g(1))", "setup": "def g(x): return x"}, ("f",)),
        ({"tests": "assert max(1)", "solution": "def h(): ...\ndef max(x): ..."}, ("max",)),
    ],
)
def test_entry_points(parse, fields, entry_points):
    assert parse(OWN | fields).entry_points == entry_points


def test_mapping_decides_the_format(parse):
    row = {"prompt": "Add two numbers.", "entry_point": "add", "test": "assert add(1, 2) == 3"}
    with pytest.raises(TaskFileError, match="--map tests=test"):
        parse(row)
    assert passes(parse(row, columns={"tests": "test"}), ADD)


def test_a_row_of_no_format_is_told_what_each_needs(parse):
    with pytest.raises(TaskFileError) as raised:
        parse({"question": "Add.", "asserts": "assert add(1, 2) == 3"})
    for part in ("question, asserts", "prompt, tests", "HumanEval", "MBPP", "--map FIELD=COLUMN"):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("row", "field", "value", "message"),
    [
        (OWN, "tests", "", "is missing or empty"),
        (OWN, "tests", [], "is missing or empty"),
        (OWN, "tests", "assert add(1, 2", "is not valid Python"),
        (OWN, "tests", "return add(1, 2)", "is not valid Python"),
        (OWN, "tests", "assert add('\0')", "is not valid Python"),
        (OWN | {"entry_point": "add"}, "tests", "assert True", "never use 'add'"),
        (OWN | {"tests": "assert f(g(1))"}, "entry_point", None, "is missing.*could be f or g"),
        (OWN, "entry_point", "add()", "expected the name of a function"),
        (OWN, "setup", "import", "is not valid Python"),
        (OWN, "solution", "    return a + b", "is not valid Python"),
        (OWN, "level", "hard", "expected a number"),
        (OWN, "level", 0, "levels count from 1"),
        (OWN, "level", 1.5, "Input should be a valid integer"),
        (OWN, "time_limit_s", 0, "Input should be greater than 0"),
        (HUMANEVAL, "entry_point", None, "is missing or empty"),
        (HUMANEVAL, "entry_point", "half", "`prompt` defines no function 'half'"),
        (HUMANEVAL, "test", None, "is missing or empty"),
        (HUMANEVAL, "test", "assert halve(2) == 1", "defines no function `check`"),
        (HUMANEVAL, "test", "def check(", "is not valid Python"),
        (MBPP, "code", None, "is missing or empty"),
        (MBPP, "code", "def area(", "is not valid Python"),
        (MBPP, "test_list", None, "is missing or empty"),
        (MBPP, "test_list", ["assert other(1)"], "uses no top-level function"),
        (MBPP, "test_imports", ["import"], "is not valid Python"),
    ],
)
def test_a_bad_row_is_named_by_file_row_and_field(parse, row, field, value, message):
    with pytest.raises(TaskFileError, match=f"tasks.json, row 1, field '{field}': {message}"):
        parse(row | {field: value})


def test_task_code_is_neither_run_nor_warned_about(parse, tmp_path):
    marker = tmp_path / "ran"
    code = f"open({str(marker)!r}, 'w')\nassert add('\\d', 2) is 3\n"
    with warnings.catch_warnings(action="error"):
        parse(OWN | {"tests": code, "setup": code, "solution": ADD + code})
    assert not marker.exists()


@pytest.mark.parametrize(
    ("name", "count", "first_id"),
    [("humaneval/HumanEval.jsonl.gz", 164, "HumanEval/0"), ("mbpp/sanitized-mbpp.json", 427, "2")],
)
def test_the_public_sets_load(name, count, first_id):
    tasks = TaskSource(need_data(name)).load_formats("coding", FunctionTask)

    assert (len(tasks), tasks[0].id) == (count, first_id)
    for task in tasks:
        assert f"def {task.entry_points[0]}(" in task.files[SOLUTION_FILE]
        assert task.solution.strip() not in task.prompt + task.setup
