"""Commands on a terminal."""

import pytest

from envserver.sandbox.process import TERMINAL_SIZE
from tests.sandbox.support import PATIENCE_S, host_lacks, read_all, read_until, wait_for_processes


@pytest.fixture(autouse=True)
def _with_terminals(backend):
    if host_lacks(backend, "terminals"):
        pytest.skip(backend.missing_features["terminals"].loss)


@pytest.fixture
def has_control_keys(backend):
    if "Ctrl-C" in backend.remark:
        pytest.skip(backend.remark)


async def test_only_a_terminal_command_has_a_terminal(sandbox, backend):
    probe = "test -t 0 && test -t 1 && test -t 2 && stty size"
    probe += "" if "/dev/tty" in backend.remark else " </dev/tty"
    process = await sandbox.spawn(probe, tty=True)
    assert await read_all(process) == b"%d %d\r\n" % TERMINAL_SIZE
    assert (await sandbox.run(probe)).exit_code == 1


async def test_input_is_echoed_and_both_streams_are_shown(sandbox):
    process = await sandbox.spawn('read -p "name? " name; echo "hi $name" >&2; exit 5', tty=True)
    await read_until(process, b"name? ")
    await process.write(b"you\n")
    assert await read_all(process) == b"you\r\nhi you\r\n"
    assert (await process.wait()).exit_code == 5


@pytest.mark.usefixtures("has_control_keys")
async def test_control_c_stops_the_job_and_not_the_shell(sandbox):
    shell = await sandbox.spawn(["bash", "--norc", "-i"], env={"PS1": "ready> "}, tty=True)
    await read_until(shell, b"ready> ")
    await shell.write(b"sh -c 'echo up$((1+1)); exec sleep 100'\n")
    await read_until(shell, b"up2")
    await shell.write(b"\x03")
    await read_until(shell, b"ready> ")
    await shell.write(b"echo status $?\n")
    assert b"status 130" in await read_until(shell, b"ready> ")


@pytest.mark.usefixtures("has_control_keys")
async def test_ending_the_input_reaches_the_command(sandbox):
    process = await sandbox.spawn("wc -l", tty=True)
    await process.write(b"one\ntwo\n")
    process.end_input()
    assert (await read_all(process)).endswith(b"2\r\n")


async def test_long_output_arrives_whole(sandbox):
    process = await sandbox.spawn("seq 60000", tty=True)
    assert (await read_all(process)).split() == [b"%d" % n for n in range(1, 60001)]


async def test_long_input_arrives_whole(sandbox):
    process = await sandbox.spawn("stty raw -echo; echo up; head -c 200000 | wc -c", tty=True)
    await read_until(process, b"up\n")
    await process.write(b"x" * 200_000)
    assert await read_all(process) == b"200000\n"


async def test_closing_kills_the_jobs_of_a_shell(sandbox):
    shell = await sandbox.spawn(["bash", "--norc", "-i"], tty=True)
    await shell.write(b"nohup sleep 100 & sleep 100\n")
    await wait_for_processes(sandbox, 3)
    shell.close()
    await wait_for_processes(sandbox, 0)


async def test_terminals_are_given_back(sandbox):
    for _ in range(20):  # more than a sandbox may hold at once
        process = await sandbox.spawn(["true"], tty=True)
        assert (await process.wait()).exit_code == 0
        process.close()


async def test_running_out_of_terminals_is_a_result(sandbox):
    processes = [await sandbox.spawn(["sleep", "100"], tty=True) for _ in range(17)]
    result = await processes[-1].wait(PATIENCE_S)
    assert result.exit_code == 126
    assert "terminal" in result.text
