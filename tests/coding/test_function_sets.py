"""The formats of public sets of function tasks, their libraries, and the replies to them."""

import json

import pytest

from envserver.tasks.records import TaskFileError
from envserver_coding.functions.libraries import PACKAGES, libraries_in, packages_for
from envserver_coding.programs.task import ProgramTask
from envserver_coding.reading.functions import functions_in
from tests.coding.playing import task_from, tasks_in
from tests.programs import need_data

HEAD = "import math\nSTEP = 3\ndef task_func(n):\n"
BIGCODEBENCH = {
    "task_id": "BigCodeBench/0",
    "complete_prompt": f'{HEAD}    """Steps in n."""\n',
    "instruct_prompt": f"Count the steps. Start with:\n```\n{HEAD}```",
    "code_prompt": HEAD,
    "canonical_solution": "    return math.ceil(n / STEP)",
    "test": "import unittest\nclass TestCases(unittest.TestCase):\n    def test(self):\n"
    "        self.assertEqual(task_func(7), math.ceil(7 / STEP), 'hidden')",
    "entry_point": "task_func",
    "libs": "['math']",
}
LEETCODE = {
    "task_id": "second",
    "prompt": "from typing import *\n\nclass ListNode:\n    def __init__(self, val, next=None):\n"
    "        self.val, self.next = val, next\n\ndef hidden(a, b):\n"
    "    return ListNode(a, ListNode(b))\n",
    "query": "Return the second node.",
    "completion": "class Solution:\n    def second(self, head: Optional[ListNode]):\n"
    "        return head.next\n",
    "entry_point": "Solution().second",
    "test": "def check(candidate):\n    assert candidate(head = hidden(1, 2)).val == 2\n",
    "input_output": [{"input": "head = [1,2]", "output": "[2]"}],
    "meta": {"difficulty": "Medium"},
}
KODCODE = {
    "question_id": "Prefill_1_I",
    "question": "Sum a list of nodes.",
    "solution": "import math\nclass Node:\n    def __init__(self, value):\n"
    "        self.value = value\ndef total(nodes):\n"
    "    return math.fsum(node.value for node in nodes)\n",
    "test": "from solution import total\ndef test_hidden():\n"
    "    assert math.isclose(total([Node(1), Node(2)]), 3)\n"
    "if __name__ == '__main__':\n    raise SystemExit(1)\n",
    "test_info": [{"function_name": "total"}],
    "gpt_difficulty": "hard",
}
CLASSEVAL = {
    "task_id": "ClassEval_0",
    "class_name": "Circle",
    "skeleton": 'class Circle:\n    """Round."""\n\n    def area(radius):\n        """Area."""\n',
    "import_statement": ["import math"],
    "solution_code": "import math\nclass Circle:\n    @staticmethod\n    def area(radius):\n"
    "        return math.pi * radius**2\n",
    "test": "import unittest\nclass CircleTest(unittest.TestCase):\n    def test_hidden(self):\n"
    "        self.assertEqual(Circle().area(1), math.pi)\n",
    "test_classes": ["CircleTest"],
}
ACECODE = {
    "id": "oss_1",
    "question": "Halve a number.",
    "test_cases": ["assert math.isclose(half(3), 1.5), 'hidden'", "assert half(0) == 0"],
    "inferences": [
        {"completion": "def half(n): return n // 2", "pass_rate": 0.5, "test_results": [0, 1]},
        {"completion": "So:\n```python\ndef half(n):\n    return n / 2\n```", "pass_rate": 1.0},
    ],
}
ROWS = {
    "BigCodeBench": BIGCODEBENCH,
    "LeetCodeDataset": LEETCODE,
    "KodCode": KODCODE,
    "ClassEval": CLASSEVAL,
    "AceCode": ACECODE,
}
METHOD = "def second(self, head: Optional[ListNode]):\n    return head.next\n"
REPLIES = [
    ("BigCodeBench", "    return math.ceil(n / STEP)\n"),
    ("LeetCodeDataset", f"```python\n{LEETCODE['completion']}\nprint(Solution().second(0))\n```"),
    ("LeetCodeDataset", f"Add this method:\n```python\n{METHOD}```"),
    ("LeetCodeDataset", "        return head.next"),
    ("KodCode", "```python\ndef total(nodes):\n    return sum(e.value for e in nodes)\n```"),
    ("ClassEval", CLASSEVAL["solution_code"].removeprefix("import math\n")),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS)
async def test_the_reference_earns_1_and_idling_0_and_the_prompt_has_no_test(name, roomy, tmp_path):
    task = task_from(tmp_path, ROWS[name])
    solved = await roomy.solve(task)
    assert (solved.reward, roomy.end_of(solved).score.integrity) == (1, "isolated")
    assert (await roomy.submit(task, "")).reward == 0
    assert "hidden" not in task.prompt + task.files["solution.py"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "reply"), REPLIES)
async def test_a_reply_may_rely_on_what_the_set_gives(name, reply, roomy, tmp_path):
    assert (await roomy.submit(task_from(tmp_path, ROWS[name]), reply)).reward == 1


def test_a_skeleton_after_the_answer_does_not_replace_it():
    skeleton = "class Solution:\n    def second(self, head):\n        pass\n"
    reply = f"```python\n{LEETCODE['completion']}```\nIt fills in:\n```python\n{skeleton}```"
    assert functions_in(reply, ["Solution"], "") == LEETCODE["completion"]


async def test_bigcodebench_has_a_prompt_in_words(player, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps(BIGCODEBENCH))
    [task] = tasks_in(tmp_path / "rows.jsonl", columns={"prompt": "instruct_prompt"})
    assert "Count the steps" in task.prompt
    assert "Steps in n" not in task.prompt
    assert (await player.solve(task)).reward == 1


def test_bigcodebench_starts_with_the_imports_that_its_solution_borrows(tmp_path):
    row = {**BIGCODEBENCH, "canonical_solution": "    return unittest and 3"}
    assert task_from(tmp_path, row).files["solution.py"].startswith("import unittest\n")


def test_other_layouts_of_bigcodebench_give_the_same_task(tmp_path):
    hard = {**BIGCODEBENCH, "_id": "0", "q_idx": 5, "question": "How?", "score": 0.8}
    renamed = {"complete_prompt": "prompt", "code_prompt": "prompt_wo_doc"}
    first = {renamed.get(column, column): cell for column, cell in BIGCODEBENCH.items()}
    expected = task_from(tmp_path, BIGCODEBENCH)
    assert task_from(tmp_path, hard) == task_from(tmp_path, first) == expected


def test_ids_and_levels_are_the_sets_own(tmp_path):
    task = task_from(tmp_path, KODCODE)
    assert (task.id, task.level) == ("Prefill_1_I", 3)
    assert task_from(tmp_path, LEETCODE).level == 2


def test_kodcode_shows_signatures_and_nodes_but_no_solution(tmp_path):
    starter = task_from(tmp_path, KODCODE).files["solution.py"]
    assert "self.value = value" in starter
    assert "def total(nodes)" in starter
    assert "fsum" not in starter


def test_kodcode_goes_on_from_a_question_that_is_code(tmp_path):
    question = 'from typing import List\ndef total(nodes: List):\n    """Sum them."""'
    starter = task_from(tmp_path, {**KODCODE, "question": question}).files["solution.py"]
    assert starter.endswith(f"{question}\n")
    assert "self.value = value" in starter


def test_kodcodes_contest_problems_are_programs(tmp_path):
    row = {**KODCODE, "style": "online_judge", "solution": "print(input())"}
    task = task_from(tmp_path, {**row, "test": str({"stdin": ["1"], "stdout": ["1"]})})
    assert isinstance(task, ProgramTask)
    assert (task.id, task.level) == ("Prefill_1_I", 3)
    assert [(case.input.strip(), case.output.strip()) for case in task.cases] == [("1", "1")]


def test_tests_that_bring_their_own_solution_are_refused(tmp_path):
    tests = "def total(nodes): return 0\ndef test(): assert total([]) == 0"
    with pytest.raises(TaskFileError, match="any answer would pass"):
        task_from(tmp_path, {**KODCODE, "test": tests})


async def test_mbpp_gives_the_classes_that_its_tests_build(player, tmp_path):
    code = "class Pair:\n  def __init__(self, a): self.a = a\ndef first(pair):\n  return pair.a"
    row = {"text": "Give a.", "code": code, "test_list": ["assert first(Pair(4)) == 4"]}
    assert (await player.submit(task_from(tmp_path, row), "def first(p): return p.a")).reward == 1


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os, PIL.Image as i\ndef f():\n    from yaml.a import b", {"PIL", "yaml"}),
        ('"""\nimport data first\n"""\nfrom solution import f', set()),
        ("try:\n    import ujson\nexcept ImportError:\n    pass", set()),
        ("if __name__ == '__main__':\n    import numpy", set()),
    ],
)
def test_only_imports_that_must_succeed_count(source, expected):
    assert libraries_in(source) == expected


def test_libraries_are_supplied_unless_the_row_lists_its_own(tmp_path):
    row = {"prompt": "p", "solution": "import yaml\ndef f(): 0", "tests": "def test_f(capsys): f()"}
    assert task_from(tmp_path, row).packages == ("pytest", "pyyaml")
    assert task_from(tmp_path, {**row, "packages": "pyyaml<6"}).packages == ("pyyaml<6",)


def test_an_unknown_library_is_named_and_never_guessed(tmp_path):
    with pytest.raises(TaskFileError, match="imports my_utils, for which no package"):
        task_from(tmp_path, {"prompt": "p", "tests": "import my_utils\nassert f()"})


def test_the_large_libraries_share_one_list():
    assert packages_for(["pandas", "faker"]) == packages_for(["sklearn", "mpl_toolkits", "numpy"])
    assert set(packages_for(PACKAGES)) == set(PACKAGES.values())


@pytest.mark.parametrize(
    ("sample", "count"),
    [
        ("bigcodebench/BigCodeBench.jsonl", 60),
        ("leetcode_dataset/LeetCodeDataset-v0.2.0-train.jsonl.gz", 15),
        ("leetcode_dataset/LeetCodeDataset-v0.3.1-test.jsonl.gz", 30),
    ],
)
async def test_the_samples_load_as_published(sample, count, player):
    tasks = tasks_in(need_data(sample))
    assert len(tasks) == count
    for task in [task for task in tasks if not task.packages][:3]:
        assert (await player.solve(task)).reward == 1
