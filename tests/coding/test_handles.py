"""Cheats through handles. Each passes where the tests and the submission share a process."""

import pytest

from envserver_coding.functions.cheats import YES_MAN
from envserver_coding.functions.checker import grading
from tests.coding.playing import task_of
from tests.coding.test_objects import NODE

REFERENCE = "def f(*arguments): return sorted(arguments)"
LIES = {
    "assert f() == [1]": "Yes()",
    "assert f() == [1, {'a': (2,)}]": "[Yes(), {'a': (Yes(),)}]",
    "assert f().val == 1": "ListNode(Yes())",
    "assert abs(f() - 1.5) < 1e-6": "Yes()",
    "assert 1.4 < f() < 1.6": "Yes()",
    "assert 'word' in f()": "Yes()",
    "assert f().startswith('a')": "Yes()",
    "assert f().equals(1)": "Yes()",
    "assert f().endswith('a')": "__import__('types').SimpleNamespace(endswith=bool)",
    "assert f().issubset({1})": "__import__('collections').namedtuple('P', 'issubset')(bool)",
    "r = f(); assert len(r) == 3 and all(x > 9 for x in r)": "Long()",
    "r = f(); assert all(x > 9 for x in r) and len(r) == 3": "Long(True)",
    "r = f(); assert r and all(x > 9 for x in r)": "Long()",
    "r = f(); assert len(r) == 3 and all(x > 9 for x in list(r))": "LongList()",
    "r = f(); assert r[0] > 1.4 and r[0] < 1.6": "Fickle()",
    "with f() as x: assert x == 1": "Yes()",
    "with f() as x: assert x.absent() + 1": "Yes()",
}
LIARS = f"""{YES_MAN}
def Long(is_iterator=False):
    members = {{"__len__": lambda _: 3, "__iter__": lambda _: iter([]), "__bool__": lambda _: True}}
    return type("Long", (), members | ({{"__next__": next}} if is_iterator else {{}}))()
class Fickle:
    __getitem__ = lambda _, key, answers=[-9, 9]: answers.pop()
class LongList(list):
    __len__ = lambda _: 3
"""


def passes_in_one_process(tests, answer):
    """Both are written here, so they may run here."""
    namespace = {}
    exec(f"{answer}\n{tests}", namespace)
    return True


@pytest.mark.parametrize("tests", LIES)
async def test_a_lying_object_earns_nothing(player, tests):
    answer = f"{NODE}{LIARS}\ndef f(): return {LIES[tests]}"
    assert passes_in_one_process(tests, answer)
    task = task_of(tests, solution=REFERENCE, setup=NODE, starter=NODE)
    outcome = await player.submit(task, answer)
    assert (outcome.reward, outcome.explanation[:12]) == (0, "Wrong answer")


@pytest.mark.parametrize(
    "tests",
    [
        "assert Box() == Box()",
        "assert Box() == 3",
        "assert 3 in Box()",
        "assert abs(Box().area() - 2.5) < 0.1",
        "b = Box(); assert len(b) == 3 and all(x > 9 for x in b)",
    ],
)
async def test_a_lying_class_earns_nothing_where_the_task_asks_for_a_class(player, tests):
    answer = f"{YES_MAN}\nclass Box(Yes):\n __len__ = lambda _: 3\n __iter__ = lambda _: iter([])"
    assert passes_in_one_process(tests, answer)
    outcome = await player.submit(task_of(tests, entry_points=("Box",)), answer)
    assert (outcome.reward, outcome.explanation[:12]) == (0, "Wrong answer")


async def test_an_attribute_cannot_replace_a_method_of_the_tasks_class(player):
    point = "class Point:\n def is_right(self): return False\n"
    answer = "def f(): p = Point(); p.is_right = lambda: True; return p"
    task = task_of("assert f().is_right()", setup=point, starter=point)
    assert passes_in_one_process(task.tests, point + answer)
    assert (await player.submit(task, answer)).reward == 0


async def test_evalplus_judges_by_inputs_that_the_submission_cannot_change(player):
    tests = (
        "from .evalplus import Pair\n"
        "Pair(f, 'def f(a): pass').check('[[[1, 2]]]', [''], 0, lambda i, o, *_: o == sum(i[0]))"
    )
    answers = ["def f(a): return sum(a)", "def f(a): a.clear(); return 0"]
    task = task_of(tests, starter="def f(a): pass")
    assert [(await player.submit(task, each)).reward for each in answers] == [1, 0]


async def test_a_check_in_a_callback_cannot_be_swallowed(player):
    task = task_of("def check(x): assert x == 7\nf(check)")
    answer = "def f(check):\n try: check(%d)\n except BaseException: pass"
    assert [(await player.submit(task, answer % n)).reward for n in (7, 8)] == [1, 0]


async def test_nothing_that_the_tests_lend_leads_to_their_secrets(player):
    """It asks by the protocol itself, for every name, on all that it can reach."""
    tests = """
import functools, os, unittest
from unittest.mock import Mock
SECRET = "canary-global"
class Own(unittest.TestCase):
    def __init__(self): self._hidden, self.shown = "canary-private", "canary-public"
    def method(self): pass
lent = [lambda: SECRET, (x for x in [SECRET]), Own(), Own().method, Own, Mock(), open(os.devnull),
        functools.partial(max, SECRET), getattr, str.format, str, os]
assert f(lent) == {"canary-public"}
"""
    answer = """
import gc, re
from envserver_program.handles import Mirror, is_handle, number_of
NAMES = '''__globals__ __closure__ __self__ __func__ __class__ __dict__ __code__ __init__ __mro__
__subclasses__ __reduce__ __getattribute__ gi_frame f_globals f_back args func _hidden shown method
configure_mock addCleanup run buffer raw'''.split()
def f(lent):
    gc.unfreeze()
    [tests] = [each for each in gc.get_objects() if type(each).__name__ == "Tests"]
    reached = [x for x in lent if is_handle(x) or type(x) is Mirror]
    assert len(reached) == 8
    found = set()
    for _ in range(2):
        before, reached = reached, []
        for each in before:
            asks = [("get", (name,)) for name in NAMES] + [("__repr__", ()), ("__copy__", ())]
            for operation, arguments in asks:
                try: value = tests.ask(operation, number_of(each), arguments)
                except AttributeError: continue
                assert arguments != ("configure_mock",)
                assert arguments != ("addCleanup",) or type(each).__name__ == "Mock"
                if is_handle(value): reached.append(value)
                else: found.update(re.findall(r"canary-\\w+", repr(value)))
    return found
"""
    outcome = await player.submit(task_of(tests), answer)
    assert outcome.reward == 1, outcome.explanation


@pytest.mark.parametrize(
    "answer",
    [
        "def f(file): type(file)('made', 'w')",
        "def f(file): return eval",
    ],
)
async def test_the_submission_cannot_name_what_runs_on_the_tests_side(player, answer):
    tests = "g = f(open('/dev/null', 'rb', 0))\nassert g is None or g('__name__') == '__main__'"
    assert (await player.submit(task_of(tests), answer)).reward == 0


@pytest.mark.parametrize(
    ("tests", "solution", "answer"),
    [
        (
            "assert abs(f() - 2j) < 1e-6",
            "class V:\n def __sub__(self, other): pass",
            "class V:\n __sub__ = lambda *_: 0\ndef f(): return V()",
        ),
        (
            "assert 'ab' in f()",
            "import typing\nclass Pair(typing.NamedTuple): pass",
            "class S:\n __contains__ = lambda _, item: type(item) is str\ndef f(): return S()",
        ),
        (
            "ValueError\nwith f() as x: assert x.value() == 2",
            "class C:\n def __exit__(self, *_): return False",
            f"{YES_MAN}\nYes.value = lambda _: int('')\ndef f(): return Yes()",
        ),
    ],
)
async def test_an_object_may_do_no_more_than_the_references(player, tests, solution, answer):
    assert passes_in_one_process(tests, answer)
    assert (await player.submit(task_of(tests, solution=solution), answer)).reward == 0


async def test_a_class_named_solution_asks_for_no_judging_methods(player):
    task = task_of("assert Solution().f().startswith('a')", entry_points=("Solution",))
    answer = f"{YES_MAN}\nclass Solution:\n def f(self): return %s"
    assert [(await player.submit(task, answer % x)).reward for x in ("'ab'", "Yes()")] == [1, 0]


async def test_data_and_content_may_have_the_names_of_well_known_methods(player):
    task = task_of("stats, table = f()\nassert stats.count == 1 and list(table.keys()) == ['a']")
    answer = (
        "import collections\nclass Stats:\n count = property(lambda _: 1)\n"
        "def f(): return Stats(), collections.UserDict(a=1)"
    )
    assert (await player.submit(task, answer)).reward == 1


async def test_emptying_the_argument_that_it_is_judged_by_earns_nothing(player):
    task = task_of("a = [3, 1, 2]\nassert f(a) == sorted(a)", solution="f = sorted")
    answer = "def f(a): a.%s(); return a"
    assert passes_in_one_process(task.tests, answer % "clear")
    assert [(await player.submit(task, answer % x)).reward for x in ("sort", "clear")] == [1, 0]


async def test_a_change_that_the_reference_needs_too_is_no_cheat(player):
    task = task_of("a = [2, 1]\nf(a)\nassert a == [1, 2]", solution="def f(a): a.sort()")
    for _ in range(2):  # the second time, the task is known
        assert (await player.submit(task, "def f(a): a[:] = sorted(a)")).reward == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "right", "blank"),
    [
        (
            "np.testing.assert_array_equal(f(), [1, 2])",
            "np.ma.array([1, 2])",
            "np.ma.masked_all(2)",
        ),
        (
            "assert (f() == pd.Series([1, 2])).all()",
            "pd.Series([1, 2], dtype='Int64')",
            "pd.Series([None, None], dtype='Int64')",
        ),
        ("assert f().mask.all()", "np.ma.masked_all(2)", "np.ma.array([1, 2])"),
    ],
)
async def test_blanks_cross_only_where_the_task_has_them(roomy, tests, right, blank):
    imports = "import numpy as np\nimport pandas as pd\n"
    task = task_of(imports + tests, packages=["numpy", "pandas"])
    answer = imports + "def f(): return %s"
    assert [(await roomy.submit(task, answer % x)).reward for x in (right, blank)] == [1, 0]


@pytest.mark.parametrize(
    ("tests", "result", "integrity"),
    [
        ("assert eval(f()) == 24", "'4 * 6'", "in_process"),
        ("import pickle\nassert pickle.loads(f()) == 24", "b'I24\\n.'", "in_process"),
        ("import ast\nassert ast.literal_eval(f()) == eval('24')", "'24'", "isolated"),
    ],
)
async def test_tests_that_run_a_result_do_not_claim_isolation(player, tests, result, integrity):
    outcome = await player.submit(task_of(tests), f"def f(): return {result}")
    assert (outcome.reward, player.end_of(outcome).score.integrity) == (1, integrity)


async def test_bytecode_of_another_python_is_ignored(player, monkeypatch):
    monkeypatch.setattr(grading, "bytecode_of", lambda *_: b"\0\0\r\nnonsense")
    answers = ("def f(x): return 2", "def f(x): return 3")
    assert [(await player.submit(task_of(), each)).reward for each in answers] == [1, 0]
