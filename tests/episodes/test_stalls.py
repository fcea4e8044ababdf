"""A server that is stopped for a while, as on a paused machine, charges that to no episode."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.chaos import SOLUTION, TASK
from envserver_client import CodingEnv
from tests.command_line import served
from tests.leftovers import processes_that_mention, wait_for


@pytest.mark.slow
def test_a_stall_uses_no_time_budget_and_a_timeout_in_it_earns_no_0(tmp_path):
    limits = ("--limit=episode_s=8", "--limit=command_s=4")
    with (
        served(tmp_path / "data", *limits) as server,
        CodingEnv(server.url) as thinking,
        CodingEnv(server.url) as waiting,
        ThreadPoolExecutor() as pool,
    ):
        marker = f"5.{server.pid}"
        waiting.reset(task_id=TASK)
        step = pool.submit(waiting.bash, f"sleep 9{marker}")
        wait_for(lambda: processes_that_mention(marker))
        thinking.reset(task_id=TASK)
        server.send_signal(signal.SIGSTOP)
        time.sleep(8.5)
        server.send_signal(signal.SIGCONT)
        ending = thinking.submit(SOLUTION)
        assert (ending.metadata.status, ending.reward) == ("submitted", 1)
        assert step.result().observation.result.timed_out
        assert waiting.submit("wrong").reward is None
