"""Which failures score 0, which go unscored, and what is said about them."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time

import pytest

from envserver.sandbox.calls import interpreters, program
from envserver_coding import Coding
from envserver_coding.functions.checker import clock, grade
from tests.coding.playing import task_of

RIGHT = "def f(x): return x + 1"
SECRET_TESTS = "assert f('secret input') == 'secret result', 'secret message'"
BURN = """
import time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
"""

FAILURES = {
    "def f(x): return x": "Wrong answer.",
    "def f(x): return (c for c in x)": "not plain data",
    "def f(x) return": "syntax error",
    "def f(x): pass\0": "syntax error",
    "(" * 500: "syntax error",
    "def g(x): pass": "must define `f`",
    "f = 3": "must define `f`",
    "import absent": "raised ModuleNotFoundError",
    "def f(x): raise ValueError(x)": "raised ValueError.",
    "def f(x): raise type(x, (Exception,), {})": "raised Exception.",
    "def f(x): assert not x": "raised AssertionError",
    "def f(x): return f(x)": "raised RecursionError",
    "def f(x): quit()": "exited or crashed",
    "import os\ndef f(x): os.kill(os.getpid(), 11)": "exited or crashed",
    "def f(x): return x * 2_000_000": "larger than 16 MiB",
    "def f(x): return [b'x' * 2**20 for _ in range(512)]": "out of memory",
}


@pytest.mark.parametrize("answer", FAILURES, ids=lambda answer: ascii(answer[-40:]))
async def test_a_failure_scores_zero_and_is_explained_without_the_tests(player, answer):
    task = task_of(SECRET_TESTS, starter="def f(x):\n    raise NotImplementedError\n")
    outcome = await player.submit(task, answer)
    assert outcome.reward == 0
    assert FAILURES[answer] in outcome.explanation
    assert "secret" not in outcome.explanation


async def test_the_output_has_the_prints_and_tracebacks_of_both_sides(player):
    scores = []

    class Watched(Coding):
        async def verify(self, answer):
            answer = "def f(x):\n    print('thinking')\n    return x / 0"
            scores.append(await grade(self.task, answer, self.fresh_call))
            return scores[0]

    await player.play(task_of(SECRET_TESTS, solution=""), Coding.solve, Watched)
    tests, submission = scores[0].output.split("--- submission ---")
    assert SECRET_TESTS in tests
    assert all(text in submission for text in ("thinking", "return x / 0", "TypeError"))


SLOW = {
    "loops": "def f(x):\n while True: pass",
    "loops as it loads": "while True: pass",
    "sleeps": "import time\ndef f(x): time.sleep(60)",
    "dozes": "import time\ndef f(x):\n while True: time.sleep(0.002)",
    "prints": "def f(x):\n while True: print('x' * 100)",
    "loops in a child": "import os\ndef f(x): os.system('while :; do :; done')",
    "stops itself": "import os, signal\ndef f(x): os.kill(os.getpid(), signal.SIGSTOP)",
    "trickles bytes": (
        "import os, time\nos.write(4, bytes([0, 255, 0, 0]))\n"
        "while True: os.write(4, b'x'); time.sleep(0.02)"
    ),
}


@pytest.mark.parametrize("name", SLOW)
async def test_a_submission_that_never_ends_scores_zero_promptly(player, name):
    started = time.monotonic()
    outcome = await player.submit(task_of(time_limit_s=0.2), SLOW[name])
    assert outcome.reward == 0
    assert outcome.explanation == "The submission ran past the time limit of 0.2 s."
    assert time.monotonic() - started < 15


async def test_the_time_that_the_tests_compute_is_not_charged(player):
    task = task_of(BURN + "assert f(1) == 2\nburn(0.6)\nassert f(2) == 3", time_limit_s=0.3)
    assert (await player.submit(task, RIGHT)).reward == 1


@pytest.mark.parametrize(("limit", "named"), [("TESTS_CPU", "tests' own"), ("BACKSTOP", "wall")])
async def test_a_result_that_keeps_the_tests_busy_scores_zero(player, monkeypatch, limit, named):
    monkeypatch.setattr(clock, f"{limit}_S", 0.8)
    monkeypatch.setattr(clock, f"{limit}_FACTOR", 0)
    outcome = await player.submit(task_of("assert sum(range(f())) == 3"), "def f(): return 10**15")
    assert outcome.reward == 0
    assert named in outcome.explanation


async def test_a_result_that_exhausts_the_memory_of_the_tests_scores_zero(player):
    task = task_of("assert len([b'x' * 2**20 for _ in range(f())]) == 3")
    outcome = await player.submit(task, "def f(): return 512")
    assert outcome.reward == 0
    assert "tests ran out of memory" in outcome.explanation


@contextlib.contextmanager
def saturated_core():
    """Confines this process, and so its new sandboxes, to one core that others keep busy."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
    load = [subprocess.Popen([sys.executable, "-S", "-c", spin]) for _ in range(4)]
    try:
        yield
    finally:
        for process in load:
            process.kill()
            process.wait()
        os.sched_setaffinity(0, allowed)


async def test_scores_are_the_same_on_a_saturated_host(player):
    task = task_of("for n in range(100): assert f(n) == n + 1", time_limit_s=0.5)
    answers = [f"{BURN}burn({seconds})\n{RIGHT}" for seconds in (0.3, 0.6)]

    async def rewards():
        return [each.reward for each in await asyncio.gather(*map(submit, answers))]

    def submit(answer):
        return player.submit(task, answer)

    assert await rewards() == [1, 0]
    with saturated_core():
        assert await rewards() == [1, 0]


BROKEN_TESTS = {
    "import absent_secret": "failed with ModuleNotFoundError before",
    "assert secret(1) == f(1)": "failed with NameError before",
    "import sys; sys.exit(0)": "failed with Exception before",
    "import os; os._exit(0)": "exit code 0 before",
    "def check(): assert f(1) == 2": "never call the submission",
    "import time; time.sleep(60)": "time limit of 0.3 s before",
}


@pytest.mark.parametrize("tests", BROKEN_TESTS)
async def test_tests_that_never_reach_the_submission_leave_it_unscored(player, tests):
    for answer in (RIGHT, "import os; os._exit(0)"):
        outcome = await player.submit(task_of(tests, time_limit_s=0.3), answer)
        assert (outcome.status, outcome.reward) == ("error", None)
        assert BROKEN_TESTS[tests] in outcome.explanation
        assert "secret" not in outcome.explanation


@pytest.mark.parametrize("side", ["tests_side", "submission_side"])
async def test_a_side_that_cannot_start_leaves_the_episode_unscored(player, monkeypatch, side):
    def command_for(called, function):
        return ["absent"] if called.module == side else program.command_for(called, function)

    monkeypatch.setattr(interpreters, "command_for", command_for)
    outcome = await player.submit(task_of(), RIGHT)
    assert (outcome.status, outcome.reward) == ("error", None)
    assert "could not start" in outcome.explanation


@pytest.mark.parametrize("ending", ["exit(0)", "exit(40)", "import os; os._exit(0)", "absent"])
async def test_tests_that_stop_after_a_call_are_no_pass(player, ending):
    assert (await player.submit(task_of(f"assert f(1) == 2\n{ending}"), RIGHT)).reward == 0


async def test_grading_leaves_no_sandbox(player):
    await player.submit(task_of(), RIGHT)
    await player.submit(task_of(time_limit_s=0.1), SLOW["loops"])
    await player.submit(task_of("absent"), RIGHT)
    await player.manager.background.drain()
    assert player.manager.stats()["sandboxes"] == 0


async def test_a_python_that_cannot_read_our_bytecode_grades_from_the_source(player, monkeypatch):
    monkeypatch.setattr(program, "_bytecode", lambda source, path: bytes(32))
    monkeypatch.setattr(interpreters, "archive_of", program.archive_of.__wrapped__)
    assert (await player.submit(task_of(), RIGHT)).reward == 1


async def test_cpu_time_hidden_in_children_does_not_escape_the_limit(player):
    answer = (
        "import contextlib, os, signal, time\n"
        "def f(n):\n"
        "    signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "    for _ in range(60):\n"
        "        if os.fork() == 0:\n"
        "            while time.process_time() < 0.1: pass\n"
        "            os._exit(0)\n"
        "        with contextlib.suppress(ChildProcessError): os.wait()\n"
        "    return 2\n"
    )
    outcome = await player.submit(task_of(time_limit_s=1), answer)
    assert outcome.reward == 0
    assert "time limit of 1 s" in outcome.explanation
