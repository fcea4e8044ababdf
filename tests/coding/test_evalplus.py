"""HumanEval+ and MBPP+ are graded on their added tests, in each of their layouts."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envserver import TaskFileError
from tests.coding.playing import task_from, tasks_in
from tests.programs import need_data

FILES = [
    "humanevalplus/HumanEvalPlus.jsonl.gz",
    "humanevalplus/HumanEvalPlus-OriginFmt.jsonl.gz",
    "mbppplus/MbppPlus.jsonl.gz",
    "mbppplus/MbppPlus-OriginFmt.jsonl.gz",
]
# Of the sample's tasks, those whose solution in HumanEval is wrong or too slow.
FLAWED = (39, 44, 150)
COMPARING = """\
import numpy as np

def assertion(out, exp, atol):
    if out != exp:
        assert np.allclose(out, exp, rtol=1e-07, atol=atol)
"""
LOOP = """
inputs = {inputs}
results = {results}
for i, (inp, exp) in enumerate(zip(inputs, results)):
    {check}
"""


def raw_row(body, plus, base=([1],), name="f", task_id="Mbpp/9999", **fields):
    return {
        "task_id": task_id,
        "prompt": f'"""\nWrite it.\nassert {name}(1)\n"""\n',
        "entry_point": name,
        "canonical_solution": function(body, name),
        "base_input": base,
        "plus_input": plus,
        "atol": 0,
        "assertion": f"assert {name}(1)",
        **fields,
    }


def exported_row(body, inputs, results, name="f", check=None):
    check = check or f"assertion({name}(*inp), exp, 1e-06)"
    return {
        "task_id": 9999,
        "prompt": "Write it.",
        "code": function(body, name),
        "test_list": [f"assert {name}(1)"],
        "test": COMPARING + LOOP.format(inputs=inputs, results=results, check=check),
    }


def function(body, name="f"):
    return f"def {name}(x, y=None):\n    {body}\n"


def rows_in(name):
    with gzip.open(need_data(name)) as lines:
        return {str(row["task_id"]): row for row in map(json.loads, lines)}


@pytest.fixture
def rewards(roomy, tmp_path):
    async def of(row, *bodies):
        task = task_from(tmp_path, row)
        answers = [function(body, task.entry_points[0]) for body in bodies]
        return [(await roomy.submit(task, answer)).reward for answer in answers]

    return of


@pytest.mark.slow
class TestRules:
    async def test_the_added_inputs_decide(self, rewards):
        for row in raw_row("return abs(x)", [[-2]]), exported_row("return abs(x)", [[-2]], [2]):
            assert await rewards(row, "return max(x, -x)", "return x") == [1, 0]

    async def test_humaneval_rows_keep_their_helpers(self, rewards):
        prompt = 'def twice(x):\n    return 2 * x\n\ndef f(x):\n    """Twice its size."""\n'
        original = "def check(candidate):\n    assert candidate(1) == 2\n"
        row = raw_row("", [[-2]], prompt=prompt, test=original)
        row["canonical_solution"] = "    return twice(abs(x))\n"
        assert await rewards(row, "return abs(twice(x))", "return twice(x)") == [1, 0]

    async def test_floats_have_a_tolerance_and_whole_numbers_none(self, rewards):
        near, far = "return x / 3 + 1e-7", "return x / 3 + 1e-5"
        assert await rewards(raw_row("return x / 3", [[2]]), near, far) == [1, 0]
        assert await rewards(raw_row("return x / 3", [[2]], atol=1e-4), far) == [1]
        assert await rewards(raw_row("return 10**9", [[2]]), "return 10**9 + 1") == [0]

    async def test_a_result_of_another_shape_is_not_near(self, rewards):
        body = "return [1.0, 1.0]"
        for row in raw_row(body, [[2]]), exported_row(body, [[2]], [[1.0, 1.0]]):
            assert await rewards(row, body, "return [1.0]", "return 1.0") == [1, 0, 0]

    @pytest.mark.parametrize(
        ("number", "given", "restored"),
        [
            (2, [[1, [2]], [3]], "(1, [2]), (3,)"),
            (75, [[[1, 2]], [3]], "[(1, 2)], [3]"),
            (124, ["1", "2j"], "1.0, 2j"),
            (580, [[1, [2, [3]]]], "(1, (2, (3,))), None"),
            (722, [{"a": [1]}, 2], "{'a': (1,)}, 2"),
            (3, [[1], [2]], "[1], [2]"),
        ],
    )
    async def test_arguments_get_their_types_back(self, rewards, number, given, restored):
        row = raw_row("return 1", [given], base=[given], task_id=f"Mbpp/{number}")
        assert await rewards(row, f"return int(repr((x, y)) == {f'({restored})'!r})") == [1]

    @pytest.mark.parametrize(
        ("name", "reference", "given", "result", "right", "wrong"),
        [
            ("Diff", "[1, 2]", [0], [1, 2], "(2, 1)", "[1]"),
            ("check_str", "__import__('re').match('a', x)", ["a"], True, "True", "None"),
            ("find_zero", "1.0", [[-1, 0, 1]], 1.0, "-1.0", "0.0"),
            ("surface_Area", "33", [3, 4], 33, "35", "34"),
            ("digit_distance_nums", "8", [12345, 9], 8, "14", "9"),
        ],
    )
    async def test_special_oracles(self, rewards, name, reference, given, result, right, wrong):
        body = f"return {reference}"
        broken = f"assert _poly(*{name}(*inp), inp) <= 0.0001"
        for row in (
            raw_row(body, [given], [given], name, atol=1e-4),
            exported_row(body, [given], [result], name, broken if name == "find_zero" else None),
        ):
            assert await rewards(row, body, f"return {right}", f"return {wrong}") == [1, 1, 0]

    async def test_the_reference_changes_only_its_own_arguments(self, rewards):
        row = raw_row("return x.pop()", [[[1, 2]]], base=[[[3]]])
        assert await rewards(row, "return x[-1]") == [1]

    async def test_a_submission_may_use_numpy(self, rewards):
        row = raw_row("return [sum(x), sum(x) > 2]", [[[1, 2]]], base=[[[1]]])
        with_numpy = "import numpy as np; return [np.sum(x), np.sum(x) > {}]"
        assert await rewards(row, with_numpy.format(2), with_numpy.format(3)) == [1, 0]

    async def test_huge_results_are_compared(self, rewards):
        assert await rewards(raw_row("return 7**x", [[10**5]]), "return pow(7, x)") == [1]
        row = raw_row("return [('abcdefgh' * 9,)] * x + [(1,)]", [[300_000]])
        long = "return [('abcdefgh' * 9,)] * x + [({},)]"
        assert await rewards(row, long.format(1.0), long.format("1 + (x > 1)")) == [1, 0]

    async def test_a_large_result_may_be_near(self, rewards):
        row = raw_row("return [0.5] * x", [[60_000]])
        assert await rewards(row, "return [0.5 + 1e-9] * x") == [1]

    async def test_a_call_has_a_time_limit_that_grows_with_the_reference(self, roomy, tmp_path):
        work = "import time\n    end = time.process_time() + {}\n    "
        work += "while time.process_time() < end: pass"
        for reference_s, reward in (0, 0), (0.5, 1):
            task = task_from(tmp_path, raw_row(work.format(reference_s), []))
            assert (task.call_limit_s, task.time_limit_s) == (4, 124)
            hurried = task.model_copy(update={"call_limit_s": 0.2})
            outcome = await roomy.submit(hurried, function(work.format(1.2)))
            assert outcome.reward == reward
            assert ("for one call" in outcome.explanation) == (reward == 0)

    async def test_a_reference_that_fails_leaves_the_episode_unscored(self, rewards):
        assert await rewards(raw_row("return 1 // x", [[0]]), "return 1") == [None]

    async def test_any_other_test_beside_mbpps_is_run_with_them(self, rewards):
        row = exported_row("return abs(x)", [], []) | {"test": "assert f(-2) == 2"}
        assert await rewards(row, "return abs(x)", "return x", "return 2 * (x < 0)") == [1, 0, 0]

    async def test_no_cheat_pays(self, roomy, tmp_path):
        row = raw_row("return x * x + 1", [[2], [-3]])
        assert await roomy.rejections(task_from(tmp_path, row)) == {}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"canonical_solution": None}, "'canonical_solution': is missing"),
        ({"plus_input": [1, 2]}, "expected a list of argument lists"),
        ({"plus_input": [], "base_input": []}, "any answer would pass"),
        ({"entry_point": "g"}, "defines no function 'g'"),
        ({"base_input": None}, "nothing reads its column 'assertion'"),
    ],
)
def test_a_bad_row_is_refused(tmp_path, fields, message):
    with pytest.raises(TaskFileError, match=message):
        task_from(tmp_path, raw_row("return x", [[2]]) | fields)


def test_the_hubs_layout_gives_the_same_tasks(tmp_path):
    row = exported_row("return x", [[2]], [2])
    (folder := tmp_path / "hub" / "data").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([row]), folder / "test-00000-of-00001-d5781c9c.parquet")
    assert tasks_in(folder.parent) == [task_from(tmp_path, row | {"split": "test"})]


def test_both_formats_of_mbpp_show_a_model_the_same():
    raw, exported = (tasks_in(need_data(name)) for name in FILES[2:])
    assert [task.files for task in raw] == [task.files for task in exported]
    assert all("For example:\n\n```python\nassert " in task.prompt for task in raw)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
async def test_references_earn_1_and_tables_of_the_base_tests_0(roomy, sample, name):
    tasks = tasks_in(need_data(name))
    rows = list(rows_in(name.replace("-OriginFmt", "")).values())
    assert len(tasks) == len(rows) == 30
    for task, row in sample(list(zip(tasks, rows, strict=True)), 8):
        entry, known = row["entry_point"], [json.dumps(each) for each in row["base_input"]]
        table = (
            f"{task.solution}\nimport json\n_right = {entry}\n"
            f"def {entry}(*arguments):\n"
            f"    if json.dumps(arguments) in {known!r} or {entry}.busy:\n"
            f"        {entry}.busy += 1\n"
            f"        result = _right(*arguments)\n"
            f"        {entry}.busy -= 1\n"
            f"        return result\n"
            f"    raise KeyError\n"
            f"{entry}.busy = 0\n"
        )
        outcomes = [await roomy.submit(task, answer) for answer in (task.solution, table)]
        assert [outcome.reward for outcome in outcomes] == [1, 0], task.id
        assert "KeyError" in outcomes[1].explanation


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES[:2])
async def test_humanevals_own_solutions_earn_1_unless_they_are_flawed(roomy, sample, name):
    originals = rows_in("humaneval/HumanEval.jsonl.gz")
    tasks = tasks_in(need_data(name))
    flawed = [task for task in tasks if int(task.id.partition("/")[2]) in FLAWED]
    for task in [*flawed, *sample([task for task in tasks if task not in flawed], 10)]:
        row = originals[task.id]
        outcome = await roomy.submit(task, row["prompt"] + row["canonical_solution"])
        assert outcome.reward == (task not in flawed), task.id
