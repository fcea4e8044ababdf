import os
import signal
import subprocess

import httpx
import pytest

from envserver_client import CodingEnv, Env
from tests.command_line import run_envserver, served
from tests.leftovers import anything_left, processes_with_variable, wait_for

NOISY = """
from envserver import Environment, Score, Task, tool

print('{\\n  "loading": 1\\n}\\nno end of line', end="", flush=True)

class Noisy(Environment[Task]):
    @classmethod
    def tasks(cls, query):
        return [Task(id="one", prompt="Submit.")]

    @tool
    async def talk(self) -> str:
        '''Print more than a pipe holds.'''
        print("x" * 1_000_000)
        return "done"

    async def verify(self, answer):
        return Score(1)
"""


def workers_of(server):
    with open(f"/proc/{server.pid}/task/{server.pid}/children") as children:
        return list(map(int, children.read().split()))


@pytest.mark.slow
def test_workers_share_a_port_outlive_a_crash_and_die_with_their_parent(tmp_path):
    data = tmp_path / "data"
    with served(data, "coding", "--workers=2", "--max-episodes=7") as server:

        def stats():
            return httpx.get(f"{server.url}/stats", trust_env=False).json()

        assert (stats()["servers"], stats()["max_episodes"]) == (2, 7)
        envs = [CodingEnv(server.url) for _ in range(4)]
        assert len({env.reset().metadata["session_id"][:8] for env in envs}) == 2
        for number, env in enumerate(envs):
            env.bash(f"echo {number} > n")
        os.kill(workers_of(server)[0], signal.SIGKILL)
        assert [env.bash("cat n").text.strip() for env in envs] == list("0123")
        for env in envs:
            env.close()
        wait_for(lambda: len(workers_of(server)) == stats()["servers"] == 2)
        server.kill()
    wait_for(lambda: not processes_with_variable(f"ENVSERVER_DATA={data}"))
    assert not anything_left(data)


def test_an_environment_that_prints_does_not_stop_its_worker(tmp_path):
    (folder := tmp_path / "noisy").mkdir()
    (folder / "openenv.yaml").write_text("name: noisy\n")
    (folder / "environment.py").write_text(NOISY)
    serving = served(tmp_path / "data", folder, "--workers=2", stderr=subprocess.DEVNULL)
    with serving as server, Env(server.url) as env:
        env.reset()
        assert env.call("talk").text == "done"


def test_a_workers_mistake_is_told_once(tmp_path):
    result = run_envserver(tmp_path, "serve", "nothing", "--workers=3", "--port=0")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line[:46]) == (2, "envserver: No environment is named 'nothing'. ")
