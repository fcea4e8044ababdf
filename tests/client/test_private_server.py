import os
import signal
import sys
from pathlib import Path

import pytest

from tests.leftovers import anything_left, private_servers, processes_that_mention, wait_for

pytestmark = pytest.mark.slow
PROJECT = Path(__file__).parents[2]
HOLD_EPISODES = """
    import os, time
    from envserver_client import CodingEnv

    envs = [CodingEnv(), CodingEnv()]
    for env in envs:
        env.reset()
        env.bash("setsid sleep 300 &")
    if os.environ.get("FORK") and (child := os.fork()) == 0:
        time.sleep(60)  # as a data loader's worker might outlive its parent
        os._exit(0)
    print(child if os.environ.get("FORK") else "ready")
    input()
"""


def test_the_first_example_plays_and_leaves_nothing(start_python, data):
    program = start_python((PROJECT / "examples/first_episode.py").read_text())
    assert program.communicate()[0].endswith("JOB/000002\nReward: 1.0\n")
    assert not list(data.glob("sandboxes/*"))
    wait_for(lambda: not anything_left(data))


def test_one_server_serves_the_process_and_dies_with_it(start_python, data):
    program = start_python(HOLD_EPISODES, FORK="1")
    child = int(program.stdout.readline())
    try:
        assert len(private_servers(data)) == 1
        assert len(processes_that_mention(data / "sandboxes")) == 2
        program.kill()
        wait_for(lambda: not anything_left(data))
    finally:
        os.kill(child, signal.SIGKILL)


def test_ranks_share_a_server_that_lasts_until_the_last_has_gone(start_python, data):
    job = {"WORLD_SIZE": "3", "MASTER_ADDR": str(data), "MASTER_PORT": "1"}
    ranks = [
        start_python(HOLD_EPISODES + "    print(envs[0].bash('echo on').text)", **job)
        for _ in range(3)
    ]
    assert [rank.stdout.readline() for rank in ranks] == ["ready\n"] * 3
    assert len(private_servers(data)) == 1
    ranks[0].kill()
    assert ranks[1].communicate("\n")[0] == "on\n\n"
    assert ranks[2].communicate("\n")[0] == "on\n\n"
    wait_for(lambda: not anything_left(data))


def test_unrelated_processes_share_nothing(start_python, data):
    programs = [start_python(HOLD_EPISODES) for _ in range(2)]
    assert [program.stdout.readline() for program in programs] == ["ready\n"] * 2
    assert len(private_servers(data)) == 2


def test_a_server_that_died_is_replaced_at_the_next_reset(start_python, data):
    program = start_python(HOLD_EPISODES + "    print(envs[0].reset().metadata.status)")
    program.stdout.readline()
    (server,) = private_servers(data)
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: not processes_that_mention(data / "sandboxes"))
    assert program.communicate("\n")[0] == "running\n"
    wait_for(lambda: not anything_left(data))


ATTEMPT = """
    from envserver_client import ClientError, Env
    for arguments in {attempts!r}:
        try:
            print(Env(**arguments).reset().observation.task_id)
        except ClientError as error:
            print(type(error).__name__, error)
"""


def test_what_cannot_be_served_says_why_and_harms_nothing(start_python, tmp_path):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("id,prompt,tests\nmine,Write f.,assert f()\n")
    bad.write_text("id,prompt\nmine,Write f.\n")
    attempts = [
        {"environment": "cooking"},
        {"environment": "coding", "tasks": str(bad)},
        {"environment": "coding", "tasks": str(good)},
        {},
    ]
    lines = start_python(ATTEMPT.format(attempts=attempts)).communicate()[0].splitlines()
    assert lines[0].startswith("RequestError No environment is named 'cooking'")
    assert "bad.csv, row 1 (line 2), field 'tests'" in lines[1]
    assert lines[2:] == [
        "mine",
        "RequestError Pass a server's URL, or environment= for a private server.",
    ]


def test_a_server_that_cannot_start_says_why(start_python):
    program = start_python(
        ATTEMPT.format(attempts=[{"environment": "coding"}]), ENVSERVER_BACKEND="x"
    )
    assert (
        "UnreachableError The private server could not start. Unknown backend"
        in program.communicate()[0]
    )


async def test_a_backend_knows_which_task_files_its_sandboxes_could_read(start_manager, tmp_path):
    backend = (await start_manager()).backend
    assert backend.shows(Path("/usr/share/tasks.jsonl"))
    assert not backend.shows(tmp_path / "tasks.jsonl")
    assert not backend.shows(Path(sys.prefix) / "tasks.jsonl")
