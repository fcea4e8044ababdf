"""No format passes over a column of tests, a checker or a limit in silence."""

import json

import pytest

from envserver import TaskFileError
from tests.coding.playing import task_from, tasks_in

CASES = [{"input": "1\n", "output": "2\n"}]
PROGRAM = {"prompt": "Double it.", "cases": CASES}
OWN = {"prompt": "Double it.", "tests": "assert f(1) == 2"}
HUMANEVAL = {"prompt": "def f(x):\n", "entry_point": "f", "test": "def check(f): assert f(1) == 2"}
MBPP = {"text": "Double it.", "code": "def f(x): return 2 * x", "test_list": ["assert f(1) == 2"]}
LIVECODEBENCH = {"question_content": "Double it.", "public_test_cases": json.dumps(CASES)}
CODEFORCES = {"description": "Double it.", "official_tests": CASES, "time_limit": 2.0}
FROM_LIVECODEBENCH = {"prompt": "question_content", "cases": "public_test_cases"}
APPS = {"question": "Double it.", "input_output": '{"inputs": ["1"], "outputs": ["2"]}'}


def load(folder, row, columns):
    (folder / "rows.json").write_text(json.dumps([row]))
    return tasks_in(folder / "rows.json", columns=columns)[0]


@pytest.mark.parametrize(
    ("row", "columns", "message"),
    [
        (OWN | {"test": "assert f(2) == 4"}, {}, "'test'"),
        (OWN | {"plus_input": [[2]], "entry_point": "f"}, {}, "'plus_input'"),
        (OWN | {"memory_mb": 64}, {}, "'memory_mb'"),
        (HUMANEVAL | {"hidden_tests": "assert f(2) == 4"}, {}, "'hidden_tests'"),
        (MBPP | {"test": "assert f(2) == 4"}, {}, "'test'"),
        (PROGRAM | {"validator": "print(1)"}, {}, "'validator'"),
        (PROGRAM | {"memory_limit": "256 megabytes"}, {}, "'memory_limit'"),
        (
            LIVECODEBENCH | {"private_test_cases": "eJw="},
            FROM_LIVECODEBENCH,
            "'private_test_cases'",
        ),
        (
            LIVECODEBENCH | {"public_test_cases": [CASES[0] | {"testtype": "functional"}]},
            FROM_LIVECODEBENCH,
            "calls a function",
        ),
        (CODEFORCES | {"interactor": "x"}, {"cases": "official_tests"}, "'interactor'"),
        (CODEFORCES | {"interaction_format": "Ask."}, {"cases": "official_tests"}, "interactive"),
        (CODEFORCES | {"input_mode": "file"}, {"cases": "official_tests"}, "must be stdio"),
        (APPS | {"hidden_tests": CASES}, {}, "'hidden_tests'"),
    ],
)
def test_a_row_is_refused_by_the_column(tmp_path, row, columns, message):
    with pytest.raises(TaskFileError, match=message):
        load(tmp_path, row, columns)


def test_a_row_whose_columns_are_all_mapped_is_served(tmp_path):
    row = CODEFORCES | {"memory_limit": 64.0, "input_mode": "stdio", "generated_checker": None}
    task = load(tmp_path, row, {"cases": "official_tests", "memory_mb": "memory_limit"})
    assert (len(task.cases), task.time_limit_s, task.memory_mb) == (1, 2, 64)


def test_mbpps_challenge_tests_are_named_as_not_run(tmp_path, caplog):
    plain = task_from(tmp_path, MBPP | {"task_id": 11, "challenge_test_list": []})
    assert "challenge_test_list" not in caplog.text
    row = MBPP | {"task_id": 11, "challenge_test_list": ["assert f(9) == 18"]}
    assert task_from(tmp_path, row) == plain
    assert "Task 11: as in MBPP's own results, challenge_test_list is not run" in caplog.text
