"""The server as a process of its own: what its sandboxes can see, and what it leaves behind."""

import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import envserver as core
import envserver_coding
from tests.command_line import ENVSERVER, served, variables
from tests.leftovers import processes_that_mention, wait_for


class Shell:
    def __init__(self, url):
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        self.session_id = self.http.post("/reset").json()["metadata"]["session_id"]

    def step(self, command):
        action = {"tool_name": "bash", "arguments": {"command": command}}
        return self.http.post(
            "/step", json={"session_id": self.session_id, "action": action}
        ).json()

    def __call__(self, command):
        return self.step(command)["observation"]["result"]["text"]


def test_an_episode_can_reach_nothing_of_the_servers(data, task_file, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "canary").write_text("canary")
    tasks = task_file({})
    tasks_of_coding = f"coding={tasks}"
    with (
        served(
            data, HOME=str(home), SERVER_CANARY="canary", ENVSERVER_TASKS=tasks_of_coding
        ) as server,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        shell, neighbour = Shell(server.url), Shell(server.url)
        assert "double" in shell("cat solution.py")
        neighbour("echo canary | tee canary /tmp/canary /dev/shm/canary; sleep 1234 &")

        for path in (home / "canary", tasks, data, core.__file__, envserver_coding.__file__):
            assert shell(f"test -e '{path}' || echo absent") == "absent\n"
        assert "ModuleNotFoundError" in shell("python -c 'import envserver_coding'")
        assert "canary" not in shell("env; cat /proc/*/environ").lower()
        assert shell("find /workspace /tmp /dev/shm -name canary") == ""
        assert "1234" not in shell("cat /proc/*/cmdline")
        for port in (listener.getsockname()[1], server.url.rpartition(":")[2]):
            assert "Connection refused" in shell(f"echo > /dev/tcp/127.0.0.1/{port}")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_stopping_the_server_lets_a_short_step_finish_and_leaves_no_process(data, stop):
    with served(data) as server, ThreadPoolExecutor() as pool:
        marker = f"1.{server.pid}"
        step = pool.submit(Shell(server.url), f"sleep 9{marker} & sleep {marker}; echo finished")
        wait_for(lambda: processes_that_mention(marker))
        server.send_signal(stop)
        assert step.result() == "finished\n"
        assert server.wait() == 0
    assert processes_that_mention(marker) == []
    assert list(data.glob("sandboxes/*")) == []


@pytest.mark.slow
def test_a_killed_server_takes_its_sandboxes_along_and_the_next_clears_their_files(data, envserver):
    with served(data) as server:
        marker = f"300.{server.pid}"
        Shell(server.url)(f"setsid sleep {marker} &")
        wait_for(lambda: processes_that_mention(marker))
        server.kill()
    wait_for(lambda: not processes_that_mention(marker))
    assert "It has not ended" in envserver("show").stdout
    assert envserver("doctor", "--backend=namespace", PIP_NO_INDEX="1").returncode == 0
    assert list(data.glob("sandboxes/*")) == []


def test_interrupting_a_run_leaves_nothing(data):
    command = [*ENVSERVER, "run", "coding", "--group", "50"]
    with subprocess.Popen(command, env=variables(data), stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: len(list(data.glob("journal/*/*"))) > 10)
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == 130
    assert list(data.glob("sandboxes/*")) == []
    assert all('"record":"end"' in path.read_text() for path in data.glob("journal/*/*"))
