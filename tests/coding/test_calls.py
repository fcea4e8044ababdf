"""What crosses between the tests and the submission."""

import pytest

from tests.coding.playing import task_of

ECHO = "def f(value):\n    return value\n"
SWALLOW_EVERYTHING = "for _ in range(3):\n try: f(1)\n except BaseException: pass"


def raising(exception):
    return f"def f(*arguments):\n    raise {exception}\n"


async def test_each_kind_of_value_crosses_both_ways(player):
    tests = r"""
values = [None, True, -2**300, 0.1, float("nan"), float("-inf"), -0.0, 1 - 2j, "é\ud800\0", b"\xff",
          bytearray(b"a"), [1, [2]], (1, ()), {1}, frozenset({(1, 2)}), {"b": 1, (1,): {"a": []}}]
for value in values:
    assert repr(f(value)) == repr(value), value
    assert describe(value) == ascii(value), value
large = ["x" * 2_000_000, 10**5000, list(range(20_000))]
assert f(large) == large
"""
    task = task_of(tests, entry_points=("f", "describe"))
    assert (await player.submit(task, ECHO + "describe = ascii")).reward == 1


PASSING = {
    "keyword arguments": (
        "assert f(1, name=2, self=3) == ((1,), {'name': 2, 'self': 3})",
        "def f(*a, **k): return a, k",
    ),
    "a subclass becomes its base": (
        "assert type(f()) is dict and f() == {'a': 2}",
        "class Tally(dict): pass\ndef f(): return Tally(a=2)",
    ),
    "an object keeps its truth value": (
        "assert f('a') and not f('b') and f('a') != f('a')",
        "import re\ndef f(text): return re.match('a', text)",
    ),
    "state lasts between calls": (
        "assert [f(), f()] == [0, 1]",
        "calls = iter(range(9))\ndef f(): return next(calls)",
    ),
    "calls from threads": (
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "assert list(Pool(4).map(f, range(50))) == list(range(50))",
        ECHO,
    ),
    "prints and reads on both sides": (
        "import os, sys\nprint('a'); os.write(1, b'b')\n"
        "assert sys.stdin.read() == '' and f() == '' and f() == ''",
        "import os, sys\nprint('x' * 3_000_000)\n"
        "def f():\n os.system('echo child; cat')\n return sys.stdin.read()",
    ),
    "closed standard streams": (
        "assert f(1) == 1",
        "import sys\nsys.stdout.close(); sys.stdin.close(); sys.stderr = None\n" + ECHO,
    ),
    "the submission is not the main module": (
        "assert f(1) == 1",
        ECHO + "if __name__ == '__main__':\n exit()",
    ),
    "the submission is a real module": (
        "assert f() == 3",
        "from __future__ import annotations\nimport dataclasses, pickle\n"
        "@dataclasses.dataclass\nclass P:\n x: int\n"
        "def f(): return pickle.loads(pickle.dumps(P(3))).x",
    ),
    "a thread that is left running": (
        "assert f(1) == 1",
        "import threading, time\nthreading.Thread(target=time.sleep, args=[60]).start()\n" + ECHO,
    ),
}


@pytest.mark.parametrize("name", PASSING)
async def test_what_passes(player, name):
    tests, answer = PASSING[name]
    outcome = await player.submit(task_of(tests), answer)
    assert outcome.reward == 1, outcome.explanation


async def test_exceptions_arrive_with_their_ancestry_and_message(player):
    answer = """
class Refusal(KeyError):
    def __str__(self): return "no"
class ValueError_(Exception): pass
ValueError_.__name__ = "ValueError"
class Undecodable(UnicodeDecodeError): pass
def throw(error): raise error
def f(code): return eval(code)
"""
    tests = """
def caught(code):
    try:
        f(code)
    except Exception as error:
        return type(error), error.args, str(error)
assert caught("throw(ValueError('bad', 2))")[:2] == (ValueError, ("bad", 2))
assert caught("1 // 0")[0] is ZeroDivisionError
kind, _, message = caught("throw(Refusal())")
assert (kind.__name__, kind.__bases__, message) == ("Refusal", (KeyError,), "no")
assert not issubclass(caught("throw(ValueError_())")[0], ValueError)
assert caught("open('absent')")[::2] == (
    FileNotFoundError, "[Errno 2] No such file or directory: 'absent'"
)
assert caught("bytes([255]).decode()")[0] is UnicodeDecodeError
assert issubclass(caught("throw(Undecodable('a', b'a', 0, 1, 'b'))")[0], UnicodeDecodeError)
assert issubclass(caught("throw(AssertionError())")[0], Exception)
assert f("1") == 1
"""
    assert (await player.submit(task_of(tests), answer)).reward == 1


@pytest.mark.parametrize(
    ("tests", "answer"),
    [
        ("assert all(map(f, [1, 2]))", raising("StopIteration")),
        ("assert all(map(f, [1, 2]))", raising("type('Stop', (StopIteration,), {})")),
        ("try: assert f(1) == 2\nexcept AssertionError: pass", raising("AssertionError")),
        (SWALLOW_EVERYTHING, raising("SystemExit(40)")),
        (SWALLOW_EVERYTHING, raising("KeyboardInterrupt")),
        (SWALLOW_EVERYTHING, raising("GeneratorExit")),
        (SWALLOW_EVERYTHING, "import os\ndef f(x): os._exit(0)"),
        (SWALLOW_EVERYTHING, "def f(x: pass"),
        (SWALLOW_EVERYTHING, "raise ValueError"),
        (SWALLOW_EVERYTHING, "def g(x): pass"),
    ],
)
async def test_raising_or_dying_gains_nothing(player, tests, answer):
    assert (await player.submit(task_of(tests), answer)).reward == 0


@pytest.mark.parametrize(
    "forged",
    [
        "frame(('gave up', 40, ()))",
        "frame(('gave up', 40 + 256, ()))",
        "frame(('gave up', 43.0, ()))",
        "frame(('raised', 'SystemExit', ()))",
        "frame(('__call__', ('exec', ('import os; os._exit(40)',), ()), ()))",
        "frame(('__call__', (1, (), ()), ()))",
        "frame(('returned', None, (('patched', 1, 1, 1, 1, 1),)))",
        "frame(None)",
        r"b'\xff' * 8",
    ],
)
async def test_a_forged_reply_is_fatal(player, forged):
    answer = f"""
import gc
from envserver_program.channel import Channel, frame
gc.unfreeze()
[channel] = [each for each in gc.get_objects() if type(each) is Channel]
channel.send({forged})
def f(x): pass
"""
    outcome = await player.submit(task_of(SWALLOW_EVERYTHING), answer)
    assert outcome.reward == 0
    assert outcome.explanation == "The submission wrote to the grader's channel."


async def test_hashes_and_random_numbers_repeat_on_both_sides(player):
    def first_draw(seed):
        return f"assert random.random() == random.Random({seed}).random()\n"

    tests = f"import random\n{first_draw(0)}assert f() == hash('text')"
    answer = f"import random\n{first_draw(1)}def f(): return hash('text')"
    assert (await player.submit(task_of(tests), answer)).reward == 1


async def test_other_names_come_from_the_task(player):
    task = task_of("assert twice(f()) == 4", setup="def twice(x): return 2 * x")
    own_helper = "def twice(x): return 4\n"
    assert (await player.submit(task, own_helper + "def f(): return 2")).reward == 1
    assert (await player.submit(task, own_helper + "def f(): return 3")).reward == 0


@pytest.mark.parametrize(
    "second",
    [
        "def test_two(): assert f(2) == 2",
        "async def test_two(): assert f(2) == 2",
        "def test_two():\n yield\n assert f(2) == 2",
        "if __name__ == '__main__': assert f(2) == 2",
    ],
)
async def test_every_test_function_runs(player, second):
    task = task_of(f"def test_one(): assert f(1) == 1\n{second}")
    assert (await player.submit(task, ECHO)).reward == 1
    assert (await player.submit(task, "def f(x): return 1")).reward == 0


async def test_an_entry_point_or_a_helper_is_not_taken_for_a_test(player):
    task = task_of(
        "assert test_even(2)", entry_points=("test_even",), setup="def test_data(size): pass"
    )
    assert (await player.submit(task, "def test_even(n): return n % 2 == 0")).reward == 1
