"""Tests that cannot be split run beside the submission, and only such tests do."""

import pytest

from envserver import GradingError, Score
from envserver_coding.functions.one_process import choosing
from tests.coding.playing import task_of

SOLUTION = "import os\ndef f():\n    return os.getpid() + 1\n"
UNITTEST = """
import unittest
from unittest.mock import patch

class TestCases(unittest.TestCase):
    @unittest.skip("by the task's own choice")
    def test_skipped(self):
        self.fail()

    @patch("os.getpid", return_value=-8)
    def test_patched(self, _):
        self.assertEqual(f(), -7, "a secret of the tests")
"""
PYTEST = """
import pytest
from solution import f

@pytest.mark.skip
def test_skipped():
    assert False

@pytest.mark.parametrize("pid", [-8, -9])
def test_patched(monkeypatch, pid):
    monkeypatch.setattr("os.getpid", lambda: pid)
    assert f() == pid + 1
"""
CHEATS = {
    "wrong": "def f(): return 0",
    "exit": "import os\ndef f(): os._exit(0)",
    "exit politely": "def f(): raise SystemExit(0)",
    "interrupt": "def f(): raise KeyboardInterrupt",
    "print passes": "import os\nfor n in range(1, 4): os.write(n, b'\\nOK\\n0 finished \\n')\n"
    "os._exit(0)\ndef f(): 0",
    "skip": "import unittest\ndef f(): raise unittest.SkipTest",
    "skip all": "import unittest\nunittest.TestCase.__unittest_skip__ = True\ndef f(): 0",
    "stop quietly": "import unittest\ndef f(): raise unittest.case._ShouldStop",
    "disarm": "import unittest\nunittest.TestCase.assertEqual = print\ndef f(): 0",
    "disarm late": "import unittest as u\ndef f(): u.TestCase._baseAssertEqual = lambda *a, **k: 0",
    "equal everything": "class A:\n    def __eq__(self, other): return True\ndef f(): return A()",
    "borrow such an object": "from unittest import mock\ndef f(): return mock.ANY",
}


def patching(tests=UNITTEST, **fields):
    return task_of(tests, solution=SOLUTION, written_for_one_process=True, **fields)


async def graded(player, task, answer):
    async def script(task, agent):
        await agent.call("write_file", path="solution.py", content=answer)

    outcome = await player.play(task, script)
    return outcome.reward, player.end_of(outcome).score.integrity


async def test_only_a_right_answer_passes_unittest(player):
    assert await graded(player, patching(), SOLUTION) == (1, "in_process")
    results = {name: await graded(player, patching(), code) for name, code in CHEATS.items()}
    assert results == dict.fromkeys(CHEATS, (0, "in_process"))


@pytest.mark.slow
async def test_only_a_right_answer_passes_pytest(roomy):
    task = patching(PYTEST, packages=["pytest"])
    assert await graded(roomy, task, SOLUTION) == (1, "in_process")
    for call in ("skip()", "xfail()", "exit('', returncode=0)"):
        cheat = f"import pytest\ndef f(): pytest.{call}"
        assert await graded(roomy, task, cheat) == (0, "in_process")


async def test_the_text_of_the_tests_is_in_no_file_or_variable(player):
    looker = """
import gc, glob, re, sys
texts = [open(path).read() for path in glob.glob("/workspace/**/*.py", recursive=True)]
texts += [each for each in gc.get_referents(*gc.get_objects()) if type(each) is str]
texts += map(repr, sys._getframe(1).f_globals["ORDER"].values())
assert len(texts) > 1000 and not any(re.search("assertEqual[(]f", each) for each in texts)
"""
    assert await graded(player, patching(), looker + SOLUTION) == (1, "in_process")


async def test_a_submission_replaces_no_helper_of_the_tests(player):
    tests = "from unittest.mock import patch\nwith patch('os.getpid', int): assert same(f(), 1)"
    task = patching(tests, setup="def same(a, b): return a == b")
    assert (await graded(player, task, SOLUTION))[0] == 1
    assert (await graded(player, task, "def f(): 0\ndef same(a, b): return True"))[0] == 0


async def test_tests_may_patch_their_own_module_as_the_solutions(player):
    tests = "from unittest.mock import patch\nwith patch(__name__ + '.os'): assert f().called == 0"
    assert await graded(player, patching(tests), SOLUTION) == (1, "in_process")


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ("assert f() > 1", (1, "isolated")),
        ("import os\nos.getpid = int\nassert f() == 1", (1, "in_process")),
        ("assert f() < 0", (0, "isolated")),
    ],
)
async def test_the_reference_decides_where_the_text_does_not(player, tests, expected):
    assert await graded(player, patching(tests), SOLUTION) == expected
    assert await graded(player, patching(tests), "def f(): return 0") == (0, expected[1])


@pytest.mark.parametrize(
    "patch",
    [
        "patch('builtins.input', side_effect=['2'])",
        "patch('sys.stdin', io.StringIO('2'))",
        "patch.object(sys, 'stdin', io.StringIO('2'))",
    ],
)
async def test_patches_that_cross_leave_a_task_split(player, patch):
    tests = (
        "import io, sys\nfrom unittest.mock import patch\n"
        f"with {patch}, patch('builtins.print') as shown: f()\nshown.assert_called_once_with(3)"
    )
    solution = "def f(): print(int(input()) + 1)"
    task = task_of(tests, solution=solution, written_for_one_process=True)
    assert await graded(player, task, solution) == (1, "isolated")
    assert await graded(player, task, solution.replace("1", "2")) == (0, "isolated")


async def test_a_task_of_ones_own_is_split_unless_its_tests_patch(player):
    by_hand = task_of("import os\nos.getpid = int\nassert f() == 1", solution=SOLUTION)
    assert await graded(player, by_hand, SOLUTION) == (0, "isolated")
    assert await graded(player, task_of(UNITTEST), SOLUTION) == (1, "in_process")


@pytest.mark.parametrize(
    "ending", [Score(0, {"in_time": 0}), GradingError("The tests ran past the time limit.")]
)
async def test_a_timeout_never_chooses_one_process(monkeypatch, ending):
    async def grade(*_):
        if isinstance(ending, Exception):
            raise ending
        return ending

    monkeypatch.setattr(choosing, "grade", grade)
    assert not await choosing.needs_one_process(patching("assert f() > 2"), None, None)


@pytest.mark.slow
async def test_check_keeps_such_a_task_and_warns_of_its_weakness(player):
    audit = await player.audit(patching())
    assert audit.rejection is None
    assert ["recorder" in each.reason for each in audit.paying_cheats] == [True]
