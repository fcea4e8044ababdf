"""Public sets of contest problems load as they are published, and are graded by their rules."""

import base64
import json
import os
import pickle
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envserver import TaskFileError
from envserver_coding.programs.comparing import is_right
from envserver_coding.programs.formats import livecodebench
from tests.coding.playing import task_from, tasks_in
from tests.programs import need_data

DOUBLE = "print(2 * int(input()))"
METHOD = "class Solution:\n    def pair(self, a: int) -> List[int]:\n        "
PAIR = f"{METHOD}return (a, a)"
LISTS = {"inputs": ["1\n", "4\n"], "outputs": ["2\n", "8\n"]}
STDIN = [{"input": "1\n", "output": "2\n"}, {"input": "4\r\n", "output": "8\r\n"}]
CALLS = {"fn_name": "pair", "inputs": [[1], [2]], "outputs": [[1, 1], [2, 2]]}
FUNCTIONAL = [{"input": f"{n}", "output": f"[{n}, {n}]", "testtype": "functional"} for n in (1, 2)]
CHECK = "def check(candidate):\n    assert candidate(a = 2) == (2, 2)\n\ncheck(Solution().pair)"
FENCED = f"Pair it.\n```python\n{METHOD}\n```"
CODEFORCES = {"id": "7/A", "description": "Double it.", "official_tests": STDIN, "rating": 1600}


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


def apps(tests, *solutions, **fields):
    row = {"question": "Do it.", "input_output": json.dumps(tests)}
    return row | {"solutions": json.dumps(solutions), **fields}


def live(cases, **fields):
    row = {"question_content": "Do it.", "public_test_cases": json.dumps(cases[:1])}
    return row | {"private_test_cases": packed(json.dumps(cases[1:])), **fields}


def verl(tests, prompt="Do it.", **extra):
    return {
        "data_source": "taco",
        "prompt": [{"role": "user", "content": prompt}],
        "reward_model": {"style": "rule", "ground_truth": json.dumps(tests)},
        "extra_info": extra or None,
    }


@pytest.mark.parametrize(
    "row",
    [
        apps(LISTS),
        apps({"inputs": [["1"], [4]], "outputs": [["2"], [8]]}),
        {"problem": "Do it.", "tests": LISTS},
        {"problem": "Do it.", "tests": json.dumps(STDIN), "metadata": {"func_name": None}},
        live([case | {"testtype": "stdin"} for case in STDIN], metadata="{}"),
        CODEFORCES,
        verl(LISTS),
        verl(STDIN),
        verl({"input": LISTS["inputs"], "output": LISTS["outputs"]}),
    ],
)
def test_every_shape_of_cases_gives_the_same_program(tmp_path, row):
    task = task_from(tmp_path, row)
    cases = [(case.input.strip("\n"), case.output.strip("\n")) for case in task.cases]
    assert (cases, task.reference_reward) == ([("1", "2"), ("4", "8")], None)


@pytest.mark.parametrize(
    "row",
    [
        apps(CALLS, starter_code=METHOD),
        {"problem": "Do it.", "tests": CALLS, "solutions": [PAIR]},
        {"problem": FENCED, "tests": {"functional": CHECK}},
        live(FUNCTIONAL, starter_code=METHOD, metadata='{"func_name": "pair"}'),
        verl([case | {"metadata": {"func_name": "pair"}} for case in FUNCTIONAL], FENCED),
    ],
)
async def test_every_shape_of_calls_gives_a_function_task(player, tmp_path, row):
    task = task_from(tmp_path, row)
    assert (await player.submit(task, PAIR)).reward == 1
    assert (await player.submit(task, PAIR.replace("a, a", "a, 1"))).reward == 0


async def test_a_result_may_be_wrapped_and_keys_may_be_numbers(player, tmp_path):
    cases = [{"type": "function_call", "fn_name": "f", "input": [{"1": 2}], "output": [{"2": 1}]}]
    solution = "```python\ndef f(d):\n    return {d[1]: 1}\n```"
    task = task_from(tmp_path, {"problem": "Invert.", "tests": cases, "solutions": [solution]})
    assert (await player.solve(task)).reward == 1


async def test_one_call_cannot_spend_the_time_of_all(player, tmp_path, monkeypatch):
    monkeypatch.setattr(livecodebench, "TIME_S", 0.5)
    task = task_from(tmp_path, live(FUNCTIONAL, metadata='{"func_name": "pair"}'))
    outcome = await player.submit(task, "def pair(a):\n    while True: pass")
    assert outcome.reward == 0
    assert "for one call" in outcome.explanation


async def test_nodes_and_a_stated_error_in_deepcoders_tests(player, tmp_path):
    tests = CHECK.replace("a = 2) == (2, 2)", "tree_node([1, None, 2])) == 0.66667")
    solution = "class Solution:\n    def pair(self, a: TreeNode):\n        return a.right.val / 3"
    row = {"problem": "Answers within 10-5 of it count.", "tests": {"functional": tests}}
    task = task_from(tmp_path, row | {"solutions": solution})
    assert (await player.solve(task)).reward == 1
    assert (await player.submit(task, solution.replace("/ 3", "/ 3.01"))).reward == 0


async def test_a_program_has_the_imports_that_the_makers_give(roomy, tmp_path):
    program = "print(reduce(operator.add, [int(stdin.read())] * 2) / 1)"
    assert (await roomy.submit(task_from(tmp_path, apps(LISTS)), program)).reward == 1
    assert (await roomy.submit(task_from(tmp_path, CODEFORCES), program)).reward == 0


def test_numbers_are_compared_by_value_but_exactly(tmp_path):
    task = task_from(tmp_path, apps(LISTS))
    assert not is_right(task, b"50000000000000001.0", b"50000000000000000")
    assert not is_right(task, b"011", b"11")


def test_the_reference_is_the_likeliest_to_pass(tmp_path):
    with_numpy = f"import numpy\n{DOUBLE}"
    doubtful = ["print 2", "print(raw_input())", f"{DOUBLE}\nreturn", "import x\nprint()"]
    task = task_from(tmp_path, apps(LISTS, *doubtful, with_numpy, DOUBLE))
    assert (task.solution, task.packages) == (DOUBLE, ("numpy",))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (apps(LISTS, problem_id=0, difficulty="interview"), {"id": "0", "level": 2}),
        (
            apps(LISTS, difficulty="HARD", time_limit="2 - 6 seconds", memory_limit="1 gigabytes"),
            {"level": 4, "time_limit_s": 6, "memory_mb": 1024},
        ),
        (
            apps(LISTS, time_limit="500 ms", memory_limit="50000 bytes"),
            {"level": None, "time_limit_s": 4, "memory_mb": 256},
        ),
        (live(STDIN, question_id="abc1_a", difficulty="hard"), {"id": "abc1_a", "level": 3}),
        (
            CODEFORCES | {"time_limit": 2.0, "memory_limit": 64.0, "generated_tests": 0},
            {"level": 3, "time_limit_s": 2, "memory_mb": 64, "ignore_case": "yes and no"},
        ),
        (verl(LISTS, index=0, split="test"), {"id": "taco/0", "split": "test"}),
        (verl(LISTS, index=0, split="dummy"), {"split": "train"}),
    ],
)
def test_ids_levels_and_limits(tmp_path, row, expected):
    assert task_from(tmp_path, row).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (apps({"inputs": ["1"], "outputs": []}), "has 1 inputs and 0 outputs"),
        (apps({"inputs": [], "outputs": [], "fn_name": "f"}), "has no case"),
        (apps(CALLS | {"fn_name": "f()"}), "expected the name of a function"),
        (apps(LISTS, time_limit="2 weeks"), "expected a number and its unit"),
        (apps(LISTS, tags="['interactive']"), "is interactive"),
        (apps(CALLS, question="Return the answer in any order."), "several right answers"),
        (live(FUNCTIONAL), "does not name it"),
        (live(STDIN, private_test_cases="eJw="), "neither JSON nor a packed text"),
        (CODEFORCES | {"interaction_format": "Ask."}, "is interactive"),
        (CODEFORCES | {"input_mode": "file"}, "must be stdio"),
        (CODEFORCES | {"executable": False}, "field 'executable'"),
        (verl({"question_id": "1"}) | {"ability": "code"}, "no cases in a known shape"),
        (verl("204") | {"ability": "math"}, "the environment math serves"),
    ],
)
def test_a_row_is_left_out_with_its_reason(tmp_path, row, message):
    with pytest.raises(TaskFileError, match=message):
        task_from(tmp_path, row)


def test_private_cases_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(TaskFileError, match="its pickle holds more than"):
        task_from(tmp_path, live(STDIN, private_test_cases=packed(Trap())))
    assert not (tmp_path / "sprung").exists()


def test_private_cases_unpack_only_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(livecodebench, "MOST_UNPACKED_MIB", 16)
    with pytest.raises(TaskFileError, match="more than 16 MiB"):
        task_from(tmp_path, live(STDIN, private_test_cases=packed(" " * (17 << 20))))


def test_incomplete_official_tests_need_the_generated_ones(tmp_path):
    row = CODEFORCES | {"official_tests_complete": False, "generated_tests": 1}
    with pytest.raises(TaskFileError, match=r"generated_tests/test_cases_0007\.parquet"):
        task_from(tmp_path, row)
    ignoring = {"ignore": "generated_tests"}
    assert len(tasks_in(tmp_path / "row.json", columns=ignoring)[0].cases) == 2
    table = {"problem_id": ["7/A", "7/B"], "input": ["5", "6"], "output": ["10", "0"]}
    (tmp_path / "generated_tests").mkdir()
    pq.write_table(pa.table(table), tmp_path / "generated_tests/test_cases_0007.parquet")
    assert [case.output for case in task_from(tmp_path, row).cases] == ["2\n", "8\n", "10"]
    fewer = row | {"official_tests_complete": True, "generated_tests": 2}
    assert len(task_from(tmp_path, fewer).cases) == 3


@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("apps/apps.jsonl", 45),
        ("deepcoder/leetcode.json", 20),
        ("deepcoder/codeforces.json", 23),
        ("deepcoder/code_contests.json", 12),
    ],
)
async def test_the_samples_load_and_a_reference_earns_1(roomy, name, served):
    tasks = tasks_in(need_data(name))
    assert len(tasks) == served
    if tasks[-1].solution:
        assert (await roomy.solve(tasks[-1])).reward == 1
