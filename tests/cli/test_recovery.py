"""Real servers that are killed, stopped and started again on the same data folder."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.sync.client import connect

from benchmarks.chaos import SOLUTION, TASK, chaos
from envserver_client import CodingEnv, EpisodeLostError, RequestError
from tests.command_line import served
from tests.leftovers import anything_left, processes_that_mention, wait_for
from tests.programs import need_program

pytestmark = pytest.mark.slow


def again(server, data, *arguments):
    server.wait()
    return served(data, "--port", server.url.rpartition(":")[2], *arguments)


def ask(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv())["data"]


def socket_to(server):
    return connect(server.url.replace("http", "ws") + "/ws", proxy=None, ping_interval=None)


def bash(command, step):
    return {"tool_name": "bash", "arguments": {"command": command}, "metadata": {"step": step}}


def test_a_step_sent_again_after_a_cut_runs_once(data):
    step = bash("echo x >> n; sleep 2; echo done", 1)
    with served(data) as server:
        with socket_to(server) as first:
            ask(first, "reset", resume_key="k")
            first.send(json.dumps({"type": "step", "data": step}))
            time.sleep(1)
            first.socket.close()
        with socket_to(server) as second:
            ask(second, "reset", resume_key="k")
            assert ask(second, "step", **step)["observation"]["result"]["text"] == "done\n"
            assert ask(second, "step", **bash("cat n", 2))["observation"]["result"]["text"] == "x\n"
            assert ask(second, "step", **bash("rm n", 2))["code"] == "STEP_CONFLICT"


def test_a_client_that_is_blocked_for_long_keeps_its_episode(data):
    """Far past the lease, and past the 40 s in which uvicorn would by default want a pong."""
    program = "from envserver_client import CodingEnv; import sys; env = CodingEnv(sys.argv[1]);"
    program += "env.reset(); env.bash('sleep 300 &'); print(flush=True); input();"
    program += "print(env.bash('pgrep -c sleep').text, end='')"
    with served(data, "--lease=1") as server:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # In its own session, since a stopped process is hung up when its group is orphaned.
        command = [sys.executable, "-c", program, server.url]
        with subprocess.Popen(command, start_new_session=True, **pipes) as client:
            client.stdout.readline()
            client.send_signal(signal.SIGSTOP)
            time.sleep(45)
            client.send_signal(signal.SIGCONT)
            assert client.communicate(b"\n")[0] == b"1\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_step_in_flight_is_reported_and_the_episode_goes_on(data, envserver, stop):
    with served(data) as server, ThreadPoolExecutor() as pool:
        env, marker = CodingEnv(server.url), f"25.{server.pid}"
        env.reset(task_id=TASK)
        env.write_file("solution.py", SOLUTION)
        env.bash("mkdir sub; cd sub; export A=1; sleep 300 &")
        in_flight = pool.submit(env.bash, f"echo x >> n; sleep {marker}")
        wait_for(lambda: processes_that_mention(marker))
        server.send_signal(stop)
        with again(server, data):
            assert "Interrupted" in in_flight.result().observation.error.message
            notice, text = env.bash("cat n; echo $A").text.split("\n", 1)
            assert ("background processes ended" in notice, text) == (True, "x\n1\n")
            assert env.submit().reward == 1
    assert not anything_left(data)
    difference = json.loads(envserver("replay", "--json").stdout)["difference"]
    assert (difference["step"], "interrupted" in difference["recorded"]) == (3, True)


def test_a_submission_that_was_being_graded_is_graded_after_the_restart(data):
    with served(data) as server, ThreadPoolExecutor() as pool:
        env = CodingEnv(server.url)
        env.reset(task_id=TASK)
        ending = pool.submit(env.submit, f"import time; time.sleep(1)\n{SOLUTION}")
        wait_for(lambda: httpx.get(f"{server.url}/stats", trust_env=False).json()["sandboxes"] == 2)
        server.kill()
        with again(server, data):
            assert ending.result().reward == 1


def test_an_http_session_and_a_snapshot_outlive_the_server(data):
    def post(path, **body):
        return httpx.post(server.url + path, json=body, trust_env=False).json()

    with served(data) as server:
        session_id = post("/reset")["metadata"]["session_id"]
        post("/step", session_id=session_id, action=bash("echo kept > f", 1))
        snapshot = post("/snapshot", session_id=session_id)["snapshot"]
        server.kill()
    with again(server, data):
        assert httpx.get(f"{server.url}/stats", trust_env=False).json()["parked"] == 1
        for each in (session_id, post("/reset", snapshot=snapshot)["metadata"]["session_id"]):
            step = post("/step", session_id=each, action=bash("cat f", 2))
            assert step["observation"]["result"]["text"] == "kept\n"
            assert post("/close", session_id=each)["status"] == "abandoned"
        assert (
            post("/step", session_id=session_id, action=bash("true", 3))["code"] == "SESSION_ERROR"
        )
    stored = b"".join(path.read_bytes() for path in data.rglob("*.json*"))
    assert not any(secret.encode() in stored for secret in (session_id, snapshot))


def test_recovery_clears_what_cannot_go_on_and_spares_a_live_neighbour(data):
    with served(data, "--lease=600") as neighbour, served(data, "--lease=2") as doomed:
        living = CodingEnv(neighbour.url)
        living.reset(resume_key="lives")
        living.bash("sleep 300 &")
        with socket_to(doomed) as unkeyed, socket_to(doomed) as keyed:
            lost = ask(unkeyed, "reset")["metadata"]["trajectory_id"]
            ask(keyed, "reset", resume_key="expires")
            doomed.kill()
        with again(doomed, data, "--lease=2") as successor:
            assert lost not in [home.name for home in data.glob("episodes/*")]
            wait_for(lambda: len(list(data.glob("episodes/*"))) == 1)
            with socket_to(successor) as socket:
                assert ask(socket, "reset", resume_key="expires")["code"] == "EXPIRED"
                assert "Another server" in ask(socket, "reset", resume_key="lives")["message"]
        assert living.bash("pgrep -c sleep").text == "1\n"


def test_a_neighbours_short_lease_does_not_shorten_anothers(data, crashed):
    with again(crashed[0], data, "--lease=0.2") as server:
        time.sleep(1)
        assert len(CodingEnv(server.url).reset(resume_key="k").metadata.history) == 2


def test_a_killed_client_leaves_nothing_after_the_lease(data):
    program = (
        "from envserver_client import CodingEnv; import os, sys; env = CodingEnv(sys.argv[1]);"
    )
    program += "env.reset(); env.bash('setsid sleep 300 &'); os.kill(os.getpid(), 9)"
    with served(data, "--lease=1") as server:
        assert subprocess.run([sys.executable, "-c", program, server.url]).returncode == -9
        wait_for(lambda: not list(data.glob("episodes/*")))
        assert not processes_that_mention(data / "episodes")


@pytest.fixture
def crashed(data):
    """The server, and the journal of the episode `k`, which it left after two steps."""
    with served(data) as server, socket_to(server) as socket:
        ask(socket, "reset", resume_key="k")
        for step in (1, 2):
            ask(socket, "step", **bash("echo x >> n; cat n", step))
        server.kill()
    return server, next(data.glob("journal/*/*"))


@pytest.mark.parametrize("torn", ["intent", "result"])
def test_a_torn_last_record_loses_only_its_step(data, crashed, torn):
    server, journal = crashed
    content = journal.read_bytes()
    journal.write_bytes(content + b'{"record":"intent","st' if torn == "intent" else content[:-20])
    with again(server, data), CodingEnv(server.url) as env:
        history = env.reset(resume_key="k").metadata.history
        assert (len(history), history[0].observation.result.text) == (2, "x\n")
        assert bool(history[1].observation.error) == (torn == "result")
        assert env.bash("cat n").text == "x\nx\n"
        assert env.submit().done


def test_a_newer_journal_is_refused_by_name_and_left_alone(data, crashed):
    server, journal = crashed
    journal.write_text(newer := journal.read_text().replace('"format":1', '"format":7'))
    with again(server, data), pytest.raises(EpisodeLostError, match="journal format 7"):
        CodingEnv(server.url).reset(resume_key="k")
    assert (journal.read_text(), len(list(data.glob("episodes/*")))) == (newer, 1)


def test_an_episode_is_not_resumed_on_other_tasks_nor_after_a_power_cut(data, crashed, task_file):
    server, _ = crashed
    (lease,) = data.glob("episodes/*/lease.json")
    as_left = json.loads(lease.read_text())
    with (
        again(server, data, "coding", "--tasks", task_file({})),
        pytest.raises(RequestError, match="--tasks"),
    ):
        CodingEnv(server.url).reset(resume_key="k")
    lease.write_text(json.dumps(as_left | {"boot": "an earlier one"}))
    with again(server, data):
        ending = CodingEnv(server.url).reset(resume_key="k")
    assert (ending.done, ending.reward, ending.metadata.status) == (True, None, "error")


FULL_DISK = """
import pathlib, shutil, sys
from envserver_client import ClientError, CodingEnv
from tests.command_line import served

data = pathlib.Path(sys.argv[1])
with served(data, "--limit=free_mb=8") as server, CodingEnv(server.url) as env:
    env.reset()
    env.bash("echo kept > f")
    (data / "filler").write_bytes(bytes(shutil.disk_usage(data).free - (4 << 20)))
    try:
        CodingEnv(server.url).reset()
    except ClientError as error:
        print(error)
    print(env.bash("cat f").text, end="")
    (data / "filler").unlink()
    print(CodingEnv(server.url).reset().metadata.status)
"""


def test_a_full_disk_refuses_new_episodes_and_damages_nothing(data):
    """On a small file system of its own, in a mount namespace of its own."""
    data.mkdir()
    script = f'mount -t tmpfs -o size=32m small "$1" && exec {sys.executable} -c "$0" "$1"'
    command = [
        need_program("unshare", "util-linux"),
        "--mount",
        "sh",
        "-c",
        script,
        FULL_DISK,
        data,
    ]
    if subprocess.run([*command[:2], "true"], capture_output=True).returncode:
        pytest.skip("only root can mount a file system")
    refusal, *rest = subprocess.check_output(command, text=True).splitlines()
    assert ("under 8 MiB free (free_mb)" in refusal, rest) == (True, ["kept", "running"])


def test_replay_finds_the_first_step_that_differs(data, envserver):
    with served(data) as server, CodingEnv(server.url) as env:
        steady = env.reset(task_id=TASK).metadata.trajectory_id
        env.write_file("solution.py", SOLUTION)
        env.finish()
        env.reset()
        for command in ("echo same", "cat /proc/sys/kernel/random/uuid", "date +%N"):
            env.bash(command)
    differing = envserver("replay", "last")
    assert (differing.returncode, differing.stdout.splitlines()[0]) == (1, "Step 2 differs.")
    assert envserver("replay", steady).stdout == "1 step replayed, and nothing differs.\n"


async def test_a_short_chaos_run_loses_repeats_and_leaks_nothing(data):
    findings = await chaos(data, episodes=150, kills=4)
    assert findings.are_clean, findings
    assert (findings.episodes, findings.kills, findings.cuts > 10) == (150, 4, True)
