"""Objects, changes, prints and files cross between the tests and the submission."""

import pytest

from envserver_coding.fakes import ANYTHING
from tests.coding.playing import task_of

NODE = """
class ListNode:
    def __init__(self, val=0, next=None):
        self.val, self.next = val, next
"""
CHAIN = """
def chain(values, head=None):
    for value in reversed(values):
        head = ListNode(value, head)
    return head
def values_of(head):
    while head:
        yield head.val
        head = head.next
"""
REVERSE = """
def f(head):
    last = None
    while head:
        head.next, last, head = last, head, head.next
    return last
"""
WITH_NODES = {"setup": NODE + CHAIN, "starter": NODE}

# The tests, a right answer, an edit that makes it wrong, and other fields of the task.
CASES = {
    "an argument must be left alone": (
        "a = [2, 1]; f(a); assert a == [2, 1]",
        "def f(a): sorted(a)",
        ("sorted(a)", "a.sort()"),
        {},
    ),
    "a method": (
        "assert Solution().f(1) == 2",
        "class Solution:\n def f(self, x): return x + 1",
        ("+ 1", "+ 2"),
        {"entry_points": ("Solution",)},
    ),
    "an argument must be changed": (
        "q = []; f(q, 1); assert q == [1]\ng = [[0]] * 2; f(g[0], 1); assert g == [[0, 1]] * 2",
        "def f(q, x): q.append(x)",
        ("q.append(x)", "q + [x]"),
        {},
    ),
    "a generator": (
        "import inspect, itertools\nassert inspect.isgenerator(f())\n"
        "assert list(itertools.islice(f(), 3)) == [0, 1, 2]\n"
        "g = f(); next(g); assert g.send(5) == 6; g.close(); assert list(g) == []",
        "def f(n=0):\n while True: n = ((yield n) or n) + 1",
        ("+ 1", "+ 2"),
        {},
    ),
    "a Counter": (
        "from collections import Counter\nassert isinstance(f('aa'), Counter)",
        "from collections import Counter\ndef f(s): return Counter(s)",
        ("Counter(s)", "dict(Counter(s))"),
        {},
    ),
    "a file for the function": (
        "open('a.txt', 'w').write('ab'); assert f('a.txt') == 'ab'\n"
        "open('a.txt', 'w').write('cd'); assert f('a.txt') == 'cd'",
        "def f(path): return open(path).read()",
        ("read()", "read(1)"),
        {},
    ),
    "files from the function": (
        "import os, tempfile\n"
        "with tempfile.TemporaryDirectory() as top:\n"
        " open(top + '/old', 'w').close(); os.chdir(top); made = f(top)\n"
        " assert os.listdir(top) == ['new'] and made.read_text() == 'x'\n"
        " assert made.stat().st_mode & 0o777 == 0o640",
        "import os, pathlib\ndef f(top):\n os.remove('old'); os.mkdir(top + '/new')\n"
        " open('scratch', 'wb').write(bytes(9 << 20))\n"
        " made = pathlib.Path(top, 'new', 'a'); made.write_text('x'); made.chmod(0o640)\n"
        " return made",
        ("os.remove('old');", ""),
        {},
    ),
    "a database that both sides have open": (
        "import sqlite3\ndb = sqlite3.connect('a.db'); db.execute('create table t (x)')\n"
        "f(1); f(2); assert db.execute('select sum(x) from t').fetchone() == (3,)",
        "import functools, sqlite3\nconnect = functools.cache(sqlite3.connect)\n"
        "def f(x): db = connect('a.db'); db.execute('insert into t values (?)', [x]); db.commit()",
        ("db.commit()", "db.rollback()"),
        {},
    ),
    "nodes, with their identity and cycles": (
        "a = chain([1, 2, 3]); last = a.next.next\n"
        "assert f(a) is last and list(values_of(last)) == [3, 2, 1] and a.next is None\n"
        "ring = g(); assert type(ring) is ListNode and ring.next is ring",
        NODE + REVERSE + "def g(): n = ListNode(); n.next = n; return n",
        ("n.next = n", "n.next = ListNode()"),
        WITH_NODES | {"entry_points": ("f", "g")},
    ),
    "the submission's own nodes": (
        "from solution import *\na = ListNode(1); a.next = ListNode(2)\n"
        "b = f(a); assert isinstance(b, ListNode) and b.val == 2 and b.next is a",
        NODE + REVERSE,
        ("return last", "return last.next"),
        {"entry_points": ("f", "ListNode")},
    ),
    "the tests' own nodes": (
        NODE + CHAIN + "assert list(values_of(f(chain([1, 2])))) == [2, 1]",
        REVERSE,
        ("return last", "return last.next"),
        {},
    ),
    "the state of an instance": (
        "import copy, solution\nitems = []; cart = solution.Cart(items); cart.add(1)\n"
        "cart.items.append(2); cart.tax = 10; other = copy.deepcopy(cart); cart.add(3)\n"
        "assert items == [1, 2, 3] and (cart.total, other.total) == (16, 13)\n"
        "assert len(cart) == 3 and 2 in cart and 9 not in cart and list(cart) == items",
        "class Cart:\n def __init__(self, items): self.items = items\n"
        " def add(self, x): self.items.append(x)\n"
        " total = property(lambda self: sum(self.items) + self.tax)\n"
        " def __len__(self): return len(self.items)\n"
        " def __iter__(self): return iter(self.items)\n"
        " def __contains__(self, x): return x in self.items",
        ("self.items = items", "self.items = items[:]"),
        {"entry_points": ("Cart",)},
    ),
    "a large state, over many calls": (
        "box = Box(list(range(50_000)))\nfor n in range(50):\n"
        " box.items.append(n); assert box.last() == n",
        "class Box:\n def __init__(self, items): self.items = items\n"
        " def last(self): return self.items[-1]",
        ("[-1]", "[0]"),
        {"entry_points": ("Box",)},
    ),
    "operators": (
        "assert V(1) + V(2) * 2 - V(1) == V(4) != V(5) and sorted([V(2), V(1)])[0] == V(1)\n"
        "assert len({V(1), V(1)}) == 1 and repr(V(1)) == 'V(x=1)'",
        "import dataclasses\n@dataclasses.dataclass(frozen=True, order=True)\nclass V:\n x: int\n"
        " def __add__(a, b): return V(a.x + b.x)\n def __sub__(a, b): return V(a.x - b.x)\n"
        " def __mul__(a, n): return V(a.x * n)",
        ("a.x * n", "a.x"),
        {"entry_points": ("V",)},
    ),
    "subclasses of built-in types, enumerations and constants": (
        "s = Stack([1]); s.push(LIMIT); assert s == [1, 3] and isinstance(s, list) and s.pop()\n"
        "assert [c.name for c in Color] == ['RED'] and Color(1) is Color.RED is Color['RED']",
        "import enum\nLIMIT = 3\nclass Color(enum.Enum): RED = 1\n"
        "class Stack(list):\n def push(self, x): self.append(x)",
        ("= 3", "= 4"),
        {"entry_points": ("Stack", "Color", "LIMIT")},
    ),
    "callbacks and closures": (
        "calls = []\n@f\ndef double(x):\n 'Twice.'\n calls.append(x); return 2 * x\n"
        "assert (double(1), double(1), calls) == (2, 2, [1])\n"
        "assert (double.__name__, double.__doc__, f(abs)(-1)) == ('double', 'Twice.', 1)",
        "import functools\ndef f(g): return functools.cache(g)",
        ("functools.cache(g)", "g"),
        {},
    ),
    "callbacks from threads, and a mock": (
        "from unittest.mock import Mock\nm = Mock(); m.send.return_value = 1\n"
        "assert f(m) == 8 and m.send.call_count == 8",
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "def f(m): return sum(Pool(4).map(m.send, range(8)))",
        ("range(8)", "range(7)"),
        {},
    ),
    "a coroutine and a context manager": (
        "import asyncio\nassert asyncio.run(f()) == 1\nwith g(KeyError): {}[1]",
        "from contextlib import suppress as g\nasync def f(): return 1",
        ("return 1", "return 2"),
        {"entry_points": ("f", "g")},
    ),
    "exceptions": (
        "import json, unittest\nclass Cases(unittest.TestCase):\n def test(self):\n"
        "  with self.assertRaisesRegex(Refusal, 'code 7') as caught: f(7)\n"
        "  self.assertEqual(caught.exception.code, 7)\n"
        "  self.assertRaises(json.JSONDecodeError, f, '{')\n"
        "  self.assertRaises(AssertionError, f, 0)\n"
        "  self.assertRaises(SystemExit, f, 1)",
        "import json\nclass Refusal(ValueError):\n def __init__(self, code): self.code = code\n"
        " def __str__(self): return f'code {self.code}'\n"
        "def f(x):\n assert x\n if x == 1: exit()\n if x == 7: raise Refusal(x)\n json.loads(x)",
        ("raise Refusal(x)", "raise ValueError('code 7')"),
        {"entry_points": ("f", "Refusal")},
    ),
    "prints and input": (
        "import contextlib, io\nfrom unittest.mock import patch\n"
        "with contextlib.redirect_stdout(io.StringIO()) as out: f(lambda: print('b'))\n"
        "assert out.getvalue() == 'a\\nb\\n\\n'\n"
        "with patch('builtins.print') as p, patch('builtins.input', return_value='c'): f(int)\n"
        "p.assert_called_with('c')",
        "import builtins\nprint('loading')\n"
        "def f(g): print('a'); g(); print(input() if g is int else '')",
        ("print('a'); g()", "g(); print('a')"),
        {},
    ),
}
PYTEST = """
import pytest, sys
from solution import f, Refusal

@pytest.fixture
def two():
    return 2

@pytest.mark.parametrize("x", [1, 3])
def test_halves(x, two, capsys):
    assert f(x) == pytest.approx(x / two)
    assert capsys.readouterr().out == f"{x}\\n"

class TestErrors:
    async def test_negative(self):
        with pytest.raises(Refusal, match="negative"):
            f(-1)

@pytest.mark.skip
def test_left_out_by_the_task():
    assert False

def test_optional():
    try:
        f(0)
    except NotImplementedError:
        pytest.skip()

if __name__ == "__main__":
    sys.exit(pytest.main([__file__]))
"""
HALVE = """
class Refusal(Exception): pass
def f(x):
    if x < 0: raise Refusal("negative")
    print(x)
    return x / 2
"""


@pytest.mark.parametrize("name", CASES)
async def test_a_right_answer_is_told_from_a_wrong_one(player, name):
    tests, right, edit, fields = CASES[name]
    task = task_of(tests, solution=right, **fields)
    outcome = await player.submit(task, right)
    assert outcome.reward == 1, player.end_of(outcome).grader_output
    assert (await player.submit(task, right.replace(*edit))).reward == 0


async def test_a_list_of_100_000_nodes_crosses_both_ways(player):
    tests = "assert list(values_of(f(chain(range(10**5))))) == list(range(10**5))[::-1]"
    outcome = await player.submit(task_of(tests, time_limit_s=60, **WITH_NODES), REVERSE)
    assert outcome.reward == 1, outcome.explanation


async def test_pytest_runs_the_tests_that_need_it(roomy):
    task = task_of(PYTEST, entry_points=("f", "Refusal"), solution=HALVE, packages=("pytest",))
    outcome = await roomy.submit(task, HALVE)
    assert outcome.reward == 1, roomy.end_of(outcome).grader_output
    for edit in [("x / 2", "0.5"), ("print(x)", ""), ('"negative"', "")]:
        assert (await roomy.submit(task, HALVE.replace(*edit))).reward == 0, edit
    skipping = HALVE.replace("print(x)", "if not x: raise NotImplementedError\n    print(x)")
    assert "was skipped" in (await roomy.submit(task, skipping)).explanation


async def test_pytest_shares_its_folder_and_reads_nothing_that_is_planted(roomy):
    tests = (
        "import os, sys, pytest\nsys.path[:0] = ['', '..', os.getcwd()]\n"
        "def test_one(tmp_path):\n f(tmp_path / 'a')\n import colorsys\n"
        " assert (tmp_path / 'a').read_text() == 'right' and not os.path.lexists('link')"
    )
    planter = """
import os
def f(path):
    for name in ("conftest.py", "colorsys.py", "../colorsys.py", "test_a.py", "../../.program.zip"):
        open(name, "w").write("import os; os._exit(40)")
    os.symlink("/proc/self/mem", "link")
    path.write_text("%s")
"""
    task = task_of(tests, packages=("pytest",))
    rewards = [(await roomy.submit(task, planter % text)).reward for text in ("right", "wrong")]
    assert rewards == [1, 0]


async def test_numpy_crosses(roomy):
    tests = "import numpy as np\na = np.arange(3)\nassert f(a) == 6 and a.tolist() == [1, 2, 3]"
    task = task_of(f"{tests}\nassert f(a).dtype == a.dtype", packages=("numpy",))
    right = "import numpy as np\ndef f(a): a += 1; return np.sum(a)"
    assert (await roomy.submit(task, right)).reward == 1
    liar = f"{ANYTHING}{right.replace('np.sum(a)', 'np.array([Anything()])')}"
    assert (await roomy.submit(task_of(tests, packages=("numpy",)), liar)).reward == 0


@pytest.mark.exhaustive
async def test_pandas_crosses(roomy):
    tests = """
import numpy as np, pandas as pd
a, frame = np.arange(3), pd.DataFrame({"x": [1, 2]})
total = f(a, frame)
assert type(total) is np.int64 and total == 6 and a.tolist() == [1, 2, 3]
pd.testing.assert_frame_equal(frame, pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}))
"""
    right = "import numpy as np\ndef f(a, frame): a += 1; frame['y'] = ['a', 'b']; return np.sum(a)"
    task = task_of(tests, packages=("numpy", "pandas"))
    outcome = await roomy.submit(task, right)
    assert outcome.reward == 1, roomy.end_of(outcome).grader_output


@pytest.mark.parametrize(
    ("tests", "reward"),
    [
        ("Thing\nabsent", 0),
        ("class TestNothing: kind = Thing", 0),
        (
            "import unittest\nclass Cases(unittest.TestCase):\n"
            " @unittest.skipIf(not hasattr(Thing, 'size'), '')\n def test(self): pass",
            0,
        ),
        (
            "import unittest\n@unittest.skip('')\nclass C(unittest.TestCase):\n"
            " def test(_): Thing()",
            None,
        ),
    ],
)
async def test_tests_that_check_nothing_are_no_pass(player, tests, reward):
    """They are unscored only if the submission has not been loaded."""
    outcome = await player.submit(task_of(tests, entry_points=("Thing",)), "class Thing: pass")
    assert outcome.reward == reward
