"""Cheats through handles. Each passes where the tests and the submission share a process."""

import pytest

from envserver_coding.functions.cheats import YES_MAN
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
