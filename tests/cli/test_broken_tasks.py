"""What the commands do with tasks that fail their proofs."""

import json
import signal

import httpx
import pytest

from envserver import Curriculum
from envserver.lake.location import open_journal
from envserver.rollout.plans import InOrder
from envserver.rollout.run import Run
from envserver.rollout.script_policy import Noop
from envserver.rollout.selection import Selection
from envserver_client import Env
from tests.cli.conftest import DOUBLE
from tests.command_line import served
from tests.leftovers import wait_for

WRONG = {"id": "wrong", "solution": "def double(n): return n"}
FREE = {"id": "free", "starter": DOUBLE["solution"]}


def test_run_names_them_retries_none_and_skips_them_the_next_time(envserver, task_file, data):
    run = ["run", "coding", "--tasks", task_file({}, WRONG, FREE)]
    first = envserver(*run)
    assert "mean reward 1.000, 2 unscored" in first.stdout
    assert "2 broken tasks, which later runs skip: free, wrong" in first.stdout
    assert len(open_journal(data).files()) == 3

    assert "Its reference solution earns 0" in envserver("tasks", run[-1]).stdout

    second = envserver(*run, "--json")
    assert [each["task_id"] for each in json.loads(second.stdout)["outcomes"]] == ["double"]
    assert "skipped (2): wrong, free" in second.stderr
    assert second.returncode == 0


@pytest.mark.slow
def test_a_server_that_is_killed_half_way_leaves_the_proof_to_the_next(task_file, data):
    tasks = task_file(WRONG | {"solution": "import time\ntime.sleep(1)\ndef double(n): return n"})
    with served(data, "coding", "--tasks", tasks) as server:
        reset = {"task_id": "wrong", "resume_key": "key"}
        httpx.post(f"{server.url}/reset", json=reset, trust_env=False).raise_for_status()
        wait_for(lambda: list(data.glob("proofs/*/*")))
        server.send_signal(signal.SIGKILL)
    with served(data, "coding", "--tasks", tasks) as server, Env(server.url) as env:
        env.reset(**reset)
        assert env.call("submit", answer=DOUBLE["solution"]).reward is None


def test_skipping_a_task_leaves_an_interrupted_run_the_same():
    def fingerprint(tasks, numbers):
        plan = InOrder([(each, "") for each in tasks], 0, numbers)
        return Run(None, Noop(), plan, Selection(), 1, 1, 0, None).fingerprint

    assert fingerprint("ab", range(2)) == fingerprint("ab", [1]) != fingerprint("b", [0])


def test_a_curriculum_draws_a_withdrawn_task_no_more_unless_it_is_the_last():
    curriculum = Curriculum()
    curriculum.offer({"a": 1, "b": 2})
    curriculum.withdraw("a")
    curriculum.record("a", [], 0)
    curriculum.withdraw("b")
    assert {curriculum.draw(seed) for seed in range(50)} == {"b"}
