import asyncio
import gc
import importlib.util
import inspect
import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest

from benchmarks.chaos import Cutter
from envserver_client import (
    AccessDeniedError,
    AsyncCodingEnv,
    CapacityError,
    CodingEnv,
    Env,
    EpisodeLostError,
    RequestError,
    ToolCallError,
    UnreachableError,
)
from tests.command_line import served
from tests.leftovers import wait_for

PROJECT = Path(__file__).parents[2]
TASK = "ticket-label/0"
SOLUTION = "def ticket_label(number):\n    return f'JOB/{number:06}'\n"


def live_episodes(url):
    return httpx.get(f"{url}/stats", trust_env=False).json()["episodes"]


def test_a_typed_episode(url):
    with CodingEnv(url) as env:
        start = env.reset(task_id=TASK, seed=np.int64(3))
        assert start.observation.prompt == start.observation["prompt"] == start.text
        assert env.bash("echo hi; exit 3").result.exit_code == 3
        env.write_file("solution.py", SOLUTION)
        end = env.submit()
        assert (end.reward, end.done, end.metadata.score.integrity) == (1, True, "isolated")
        assert end.metadata.cpu_s > 0
        assert end.metadata.session_id not in repr(end)
        assert env.state()["step_count"] == 3


async def test_the_blocking_client_works_inside_a_running_loop_as_in_a_notebook(url):
    with CodingEnv(url) as env:
        env.reset(task_id=TASK)
        assert env.submit(SOLUTION).reward == 1


def test_the_async_client_is_tied_to_no_loop_and_keeps_the_order_of_calls(url):
    env = AsyncCodingEnv(url)
    asyncio.run(env.reset())

    async def play():
        await asyncio.gather(*(env.bash(f"sleep 0.0{5 - n}; echo {n} >> f") for n in range(5)))
        return (await env.read_file("f")).text

    assert asyncio.run(play()) == "0\n1\n2\n3\n4\n"
    asyncio.run(env.close())


async def test_a_cancelled_step_does_not_answer_the_next(url):
    async with AsyncCodingEnv(url) as env:
        await env.reset()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(env.bash("sleep 0.5; echo first"), 0.1)
        assert (await env.bash("echo second")).text == "second\n"


def test_both_flavours_offer_the_same_methods():
    def methods(client):
        members = inspect.getmembers(client, inspect.isfunction)
        return {name: inspect.signature(method) for name, method in members if name[0] != "_"}

    assert methods(CodingEnv) == methods(AsyncCodingEnv)


def test_a_models_mistake_is_an_observation(url):
    with CodingEnv(url) as env:
        env.reset()
        step = env.read_file("absent \ud800")
        assert step.text.startswith("Error: absent ?: No such file")
        with pytest.raises(ToolCallError, match="No such file"):
            _ = step.result
        assert env.call("bosh").observation.error.error_type == "tool_not_found"


def test_finishing_annotating_and_listing(url):
    with Env(url.replace("http://", "") + "/coding/") as env:
        assert env.splits() == ["train", "test"]
        assert len(env.tasks("test", level=1)) == 48
        assert env.tools()[-1]["name"] == "submit"
        with pytest.raises(RequestError, match="Reset first"):
            env.finish()
        env.reset(task_id=TASK)
        env.call("write_file", path="solution.py", content=SOLUTION)
        assert env.finish().reward == 1
        env.annotate(labels={"a": 1})
        with pytest.raises(RequestError, match="has ended"):
            env.call("submit")
        with pytest.raises(RequestError, match="taskid: Unknown key"):
            env.reset(taskid=TASK)


def test_a_client_that_is_dropped_ends_its_episode(url):
    wait_for(lambda: live_episodes(url) == 0)
    env = CodingEnv(url)
    env.reset()
    assert live_episodes(url) == 1
    del env
    gc.collect()
    wait_for(lambda: live_episodes(url) == 0)


@pytest.mark.parametrize("client", [Env, CodingEnv])
def test_a_wrong_address_says_so(url, client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match=r"No server answers.*envserver serve"):
            client(f"http://127.0.0.1:{unused.getsockname()[1]}").reset()
    with pytest.raises(UnreachableError, match=r"HTTP 404.*Check the URL"):
        client(f"{url}/cooking").reset()
    for nonsense in ("", "ftp://localhost", "http://localhost:port"):
        with pytest.raises(UnreachableError, match="is not an address"):
            client(nonsense)


def test_a_server_without_the_environment_says_what_it_has(url):
    with pytest.raises(RequestError, match="serves coding"):
        Env(url, environment="browser").reset()


@pytest.mark.slow
def test_tokens_capacity_and_a_lost_server(data, monkeypatch):
    with served(data, "--token=s3cret", "--max-episodes=1", "--limit=wait_s=0") as server:
        for client in (Env, CodingEnv):
            with pytest.raises(AccessDeniedError, match="wants a token"):
                client(server.url).reset()
            with pytest.raises(AccessDeniedError, match="refused the token"):
                client(server.url, token="wrong").reset()
        env = CodingEnv(server.url.replace("//", "//me:s3cret@"))
        env.reset()
        with pytest.raises(CapacityError, match="--max-episodes"):
            CodingEnv(server.url, token="s3cret").reset()

    monkeypatch.setenv("ENVSERVER_RECONNECT_S", "0.2")
    with pytest.raises(EpisodeLostError, match="Reset"):
        env.bash("true")
    port = server.url.rpartition(":")[2]
    with served(data / "another", "--token=s3cret", "--port", port):
        with pytest.raises(EpisodeLostError, match="no longer has the episode"):
            env.bash("true")
        assert env.reset().metadata.status == "running"


async def test_cuts_cost_neither_a_long_step_nor_a_leaked_episode(url, monkeypatch):
    monkeypatch.setenv("ENVSERVER_RECONNECT_S", "1")
    cutter = Cutter(int(url.rpartition(":")[2]))
    proxy = await asyncio.start_server(cutter.relay, "127.0.0.1", 0)

    async def cut(after_s):
        await asyncio.sleep(after_s)
        for transport in cutter.transports:
            transport.abort()
        await asyncio.sleep(0.2)

    env = AsyncCodingEnv(f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
    await env.reset()
    step, *_ = await asyncio.gather(env.bash("echo x >> n; sleep 3; cat n"), cut(0.3), cut(2.3))
    assert step.text == "x\n"
    await cut(0)
    await env.reset()
    await cut(0)
    await env.close()
    proxy.close()
    await asyncio.to_thread(wait_for, lambda: live_episodes(url) == 0)


def test_a_urls_password_comes_before_the_variable(data, monkeypatch):
    with served(data, "--token=s3cret") as server:
        monkeypatch.setenv("ENVSERVER_TOKEN", "for-another-server")
        assert CodingEnv(server.url.replace("//", "//me:s3cret@")).splits()


def test_a_key_of_ones_own_outlives_the_client_and_a_snapshot_forks(url):
    with CodingEnv(url) as env:
        env.reset(task_id=TASK, resume_key="mine")
        env.write_file("solution.py", SOLUTION)
        snapshot = env.snapshot()
    with CodingEnv(url) as env:
        assert len(env.reset(task_id=TASK, resume_key="mine").metadata.history) == 1
        assert env.submit().reward == 1
        env.reset(snapshot=snapshot)
        assert env.submit("I have written it, and it should return the label.").reward == 1


def test_the_typed_clients_are_current():
    spec = importlib.util.spec_from_file_location("generate", PROJECT / "client/generate.py")
    generate = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generate)
    expected = generate.typed_clients()
    assert expected
    assert {path: path.read_text() for path in expected} == expected, "Run `make clients`."


@pytest.mark.slow
def test_mypy_sees_tools_and_their_results(tmp_path):
    (tmp_path / "user.py").write_text(
        "from envserver_client import CodingEnv\n"
        "env = CodingEnv()\n"
        "reveal_type(env.bash('ls').result.exit_code)\n"
        "reveal_type(env.reset().observation.prompt)\n"
        "env.bash(3)\n"
        "env.read_file('a').result.exit_code\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--output=json", "user.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    said = [json.loads(line)["message"].replace("builtins.", "") for line in output.splitlines()]
    assert said[:2] == ['Revealed type is "int"', 'Revealed type is "str"']
    assert 'incompatible type "int"' in said[2]
    assert 'no attribute "exit_code"' in said[3]


def test_importing_the_client_loads_nothing_heavy():
    program = "import sys, envserver_client, envserver_client.trl; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    heavy = {
        "fastapi",
        "pydantic",
        "httpx",
        "numpy",
        "datasets",
        "torch",
        "openenv",
        "envserver.sandbox",
    }
    assert not loaded & heavy
