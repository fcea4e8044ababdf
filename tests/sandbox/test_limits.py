"""Memory, processes, CPU and disk. Each load is bounded, in case its limit fails."""

import contextlib
import os
import re
import time
from pathlib import Path

import pytest

from envserver.sandbox import Disk, SandboxBrokenError, SandboxLimits, start_sandbox
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import MIB
from tests.sandbox.support import (
    PATIENCE_S,
    WITH_OWN_KERNEL,
    host_descendants,
    output,
    python,
    wait_for_processes,
)

HOLD = "import time\ndata = b'x' * ({} << 20)\ntime.sleep(100)"
BELOW_A_LONG_PATH = """
import os
for _ in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
for name in "ab":
    with open(name, "wb") as file:
        file.write(open("/dev/zero", "rb").read(3 << 20))
"""
FORK_SLEEPERS = """
import os, time
for started in range(1000):
    time.sleep(0.005)  # so that a limit that is polled keeps up
    try:
        if os.fork() == 0:
            os.execvp("sleep", ["sleep", "100"])
    except BlockingIOError:
        break
print(started)
"""
OUT_OF_DISK = "Out of disk space: the limit is 4 MiB."
FULL = f"{OUT_OF_DISK}|No space left"


async def test_too_much_memory_is_named_and_the_next_command_works(start):
    sandbox = await start(memory_mb=128)
    result = await sandbox.run(python(HOLD.format(512)))
    assert (result.out_of_memory, result.exit_code, result.timed_out) == (True, 137, False)
    assert "Out of memory: the limit is 128 MiB." in result.text
    after = await sandbox.run(python("print(len(b'x' * (64 << 20)))"))
    assert (after.text, after.out_of_memory) == (f"{64 * MIB}\n", False)


async def test_memory_is_limited_for_all_processes_together(start):
    sandbox = await start(memory_mb=64)
    four = 'for n in 1 2 3 4; do "$@" & done; wait -n'
    assert (await sandbox.run(["bash", "-c", four, "-", *python(HOLD.format(30))])).out_of_memory


@pytest.fixture
def sees_all_memory(backend):
    if "misses some." in backend.enforcement["memory"].shortfall:
        pytest.skip(backend.enforcement["memory"].shortfall)


@pytest.mark.usefixtures("sees_all_memory")
async def test_memory_that_processes_share_counts_once(start):
    sandbox = await start(memory_mb=96)
    share = "import os, time\ndata = b'x' * (32 << 20)\nos.fork(); os.fork(); time.sleep(0.2)"
    result = await sandbox.run(python(share))
    assert (result.exit_code, result.out_of_memory) == (0, False)


@pytest.mark.usefixtures("sees_all_memory")
async def test_memory_counts_after_the_main_thread_has_ended(start):
    sandbox = await start(memory_mb=64)
    hide = """
import ctypes, threading, time
def hold():
    time.sleep(0.1)
    data = b"x" * (256 << 20)
    time.sleep(100)
threading.Thread(target=hold).start()
ctypes.CDLL(None).pthread_exit(None)
"""
    assert (await sandbox.run(python(hide))).out_of_memory


@pytest.mark.parametrize("scratch", [False, True])
async def test_files_in_memory_leave_room_for_commands(start, scratch):
    sandbox = await start(memory_mb=128, disk_mb=48, scratch=scratch)
    for folder in ["/dev/shm", "${TMPDIR:-/tmp}"] if scratch else ["/dev/shm"]:
        result = await sandbox.run(f"head -c 256M /dev/zero >{folder}/fill")
        assert re.search("No space left|Out of disk space|Permission denied", result.text)
    assert await output(sandbox, python("print('ok')")) == "ok\n"


async def test_a_thousand_sleepers_stop_at_the_limit_and_harm_no_neighbour(start, backend):
    sandbox, neighbour = await start(processes=32), await start(processes=32)
    await output(neighbour, "for n in {1..16}; do sleep 100 & done")
    result = await sandbox.run(python(FORK_SLEEPERS))
    if backend.enforcement["processes"].shortfall:
        await wait_for_processes(sandbox, 0)
    else:
        assert 24 <= int(result.stdout) < 32
    assert (await neighbour.usage()).processes == 16
    await sandbox.kill_all()
    assert await output(sandbox, "echo ok | cat") == "ok\n"


async def test_forks_that_outrun_gvisors_polling_are_the_agents_doing(backend, monkeypatch):
    if backend.name != "gvisor" or "pids" not in backend._cgroups.parents:
        pytest.skip("only gVisor dies of its cgroup's limit")
    # Which puts the cgroup's limit below the polled one.
    monkeypatch.setattr("envserver.sandbox.backends.gvisor.backend.THREADS_A_PROCESS", 0)
    async with await start_sandbox(backend, SandboxLimits(processes=2000)) as sandbox:
        with pytest.raises(SandboxBrokenError):
            await sandbox.run(python(FORK_SLEEPERS))


async def test_the_process_limit_is_named(start):
    sandbox = await start(processes=8)
    note = "The limit on processes and threads is 8."
    forks = "import os, time\nfor _ in range(16):\n    if os.fork() == 0: break\ntime.sleep(100)"
    assert note in (await sandbox.run(python(forks))).text
    await sandbox.kill_all()
    sleepers = [await sandbox.spawn(["sleep", "100"]) for _ in range(9)]
    assert note in (await sleepers[-1].wait(PATIENCE_S)).text


async def test_threads_count_as_processes(start):
    sandbox = await start(processes=16)
    threads = """
import _thread, time
for _ in range(64):
    _thread.start_new_thread(time.sleep, (99,))
time.sleep(99)
"""
    result = await sandbox.run(python(threads))
    assert re.search("can't start new thread|limit on processes and threads is 16", result.text)


def host_cpu_s(sandbox, backend):
    if backend.name not in WITH_OWN_KERNEL:
        return 0
    ticks = 0
    for pid in host_descendants(sandbox.connection.handle._launcher._pid):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


async def test_cpu_is_capped_or_the_backend_says_that_it_is_not(start, shared_backend):
    backend, _ = shared_backend
    sandbox = await start(cpus=0.25)
    if backend.enforcement["cpu"].shortfall:
        assert "not capped" in backend.enforcement["cpu"].shortfall
        if backend.name not in WITH_OWN_KERNEL:
            assert int(await output(sandbox, "nice")) >= 10
        pids = host_descendants(sandbox.connection.handle._launcher._pid)
        assert max(os.getpriority(os.PRIO_PROCESS, pid) for pid in pids) >= 10
    else:
        # A kernel of the sandbox's own does not know when the host has held it back.
        before, started = host_cpu_s(sandbox, backend), time.monotonic()
        result = await sandbox.run("while :; do :; done", timeout_s=2 if before else 0.6)
        used_s = host_cpu_s(sandbox, backend) - before if before else result.cpu_s
        assert used_s <= 0.25 * (time.monotonic() - started) + 0.1


@pytest.fixture
def limits_disk(backend):
    if shortfall := backend.enforcement["disk"].shortfall:
        pytest.skip(shortfall)


async def test_one_file_stops_at_the_disk_limit_and_harms_no_neighbour(start):
    sandbox, neighbour = await start(disk_mb=4), await start(disk_mb=4)
    result = await sandbox.run("head -c 8M /dev/zero >large")
    assert result.exit_code != 0
    assert OUT_OF_DISK in result.text
    assert (await sandbox.list_files()).files["large"].size <= 4 * MIB
    assert (await neighbour.run("head -c 3M /dev/zero >large")).text == ""


@pytest.mark.usefixtures("limits_disk")
async def test_a_full_sandbox_can_delete_but_not_write(start):
    sandbox = await start(disk_mb=4)
    await sandbox.run("head -c 3M /dev/zero >a && head -c 3M /dev/zero >b && sleep 100")
    assert (await sandbox.run("head -c 1M /dev/zero >>a")).exit_code != 0
    with pytest.raises(OSError, match=FULL):
        await sandbox.write_file("c", bytes(MIB))
    await output(sandbox, "rm -f a b c")
    assert (await sandbox.run("echo more >a; cat a")).text == "more\n"


@pytest.mark.parametrize(
    "fill",
    [
        "for n in {1..8}; do head -c 1M /dev/zero >${TMPDIR:-/tmp}/$n; done",
        "mkdir d; exec 3>d/a 4>d/b; chmod 0 d; head -c 3M /dev/zero >&3; head -c 3M /dev/zero >&4",
        "exec 3>a 4>b; rm a b; head -c 3M /dev/zero >&3; head -c 3M /dev/zero >&4",
        "touch {1..2000}",
        "mkdir -p $(printf 'd/%.0s' {1..600})",
        f"python -c '{BELOW_A_LONG_PATH}'",
    ],
    ids=[
        "many files",
        "unreadable folder",
        "deleted but open",
        "empty files",
        "too deep to measure",
        "too long a path",
    ],
)
@pytest.mark.usefixtures("limits_disk")
async def test_a_running_command_is_stopped_past_the_disk_limit(start, backend, fill):
    if "/dev/zero" not in fill and backend.name == "docker":
        pytest.skip("the engine counts bytes, and not files")
    if "d/%" in fill and backend.name == "microvm":
        pytest.skip("a disk of its own needs no measuring")
    sandbox = await start(disk_mb=4)
    result = await sandbox.run(f"set -e; {fill}; sleep 100")
    assert (result.exit_code != 0, result.timed_out) == (True, False)
    assert OUT_OF_DISK in result.text


@pytest.mark.parametrize("fill", ["cat /dev/zero >0", "touch {0..2000}"])
@pytest.mark.usefixtures("limits_disk")
async def test_a_full_disk_starts_again_and_can_be_emptied(start, tmp_path, fill):
    disk = Disk(tmp_path / "disk")
    for command in (f"mkdir d; cd d; {fill}; mkdir {{a..z}}", "mkdir d/{A..Z}"):
        async with await start(disk_mb=4, disk=disk) as sandbox:
            await sandbox.run(command)
    async with await start(disk_mb=4, disk=disk) as sandbox:
        for _ in range(2):  # the first poll finds it full, and may stop the first
            await sandbox.run("rm -r d")
        assert await output(sandbox, "echo more >a; ls") == "a\n"
    remove_tree(disk.folder)


@pytest.mark.usefixtures("limits_disk")
async def test_a_background_writer_is_stopped_too(start):
    sandbox = await start(disk_mb=4)
    write = "head -c 3M /dev/zero >"
    await sandbox.run(f"(sleep 0.3; {write}1 && {write}2 && sleep 100) &")
    await wait_for_processes(sandbox, 0)
    assert OUT_OF_DISK in (await sandbox.run(f"{write}3")).text


async def test_links_and_rewrites_use_no_more_disk(start):
    sandbox = await start(disk_mb=4)
    for _ in range(3):
        await sandbox.write_file("file", bytes(3 * MIB))
    assert (await sandbox.run("ln file twin; head -c 3M /dev/zero >file")).text == ""


@pytest.mark.usefixtures("limits_disk")
async def test_the_hosts_writes_count(start):
    sandbox = await start(disk_mb=4)
    with pytest.raises(OSError, match=OUT_OF_DISK):
        await sandbox.write_file("large", bytes(5 * MIB))
    await sandbox.write_file("a", bytes(3 * MIB))
    with contextlib.suppress(OSError):  # polling lets this one through
        await sandbox.write_file("b", bytes(3 * MIB))
    with pytest.raises(OSError, match=FULL):
        await sandbox.write_file("c", bytes(MIB))


@pytest.mark.usefixtures("limits_disk")
async def test_a_scratch_sandbox_has_the_disk_limit_too(start):
    sandbox = await start(disk_mb=4, scratch=True)
    result = await sandbox.run("head -c 3M /dev/zero >a && head -c 3M /dev/zero >b && sleep 100")
    assert OUT_OF_DISK in result.text
