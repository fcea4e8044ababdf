"""What polling must find: memory that no process maps and quick writers, but nothing of others."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from envserver.sandbox import SandboxSpec
from envserver.sandbox.limits import MIB
from tests.sandbox.support import (
    PATIENCE_S,
    WITH_OWN_KERNEL,
    eventually,
    output,
    python,
    read_until,
)

HOARD = Path(__file__).with_name("hoard.py").read_text()
IN_GVISOR = not Path("/proc/self/smaps_rollup").exists()
not_in_gvisor = pytest.mark.skipif(IN_GVISOR, reason="gVisor does not show it")
SPARSE_AND_SHARED = """
import ctypes, mmap, os, socket, time
libc = ctypes.CDLL(None)
reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0)
sparse = mmap.mmap(-1, 1 << 30)
sparse[0] = 1
file = libc.memfd_create(b"shared", 0)
os.ftruncate(file, 36 << 20)
shared = mmap.mmap(file, 0)
shared[::4096] = bytes(9 << 10)
pairs = [socket.socketpair() for _ in range(200)] + [os.pipe() for _ in range(200)]
socket.send_fds(pairs[0][0], [b"x"], [file])
if os.fork():
    os.wait()
else:
    shared[::4096]
    time.sleep(0.4)
"""
# It is busy, hides what it holds, and never has more than a few MiB.
BUSY_AND_HIDDEN = """
import ctypes, mmap, select, signal, sys, tempfile
signal.signal(signal.SIGCONT, lambda *_: print("It was stopped."))
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
sparse = mmap.mmap(-1, 1 << 30)
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0.005)[0]:
    with tempfile.TemporaryFile(dir=".") as file:
        file.write(bytes(2 << 20))
"""
# As between `vfork` and `exec`, or while LeakSanitizer looks for leaks.
ONE_ADDRESS_SPACE = """
import ctypes, os, signal
data = b"x" * (36 << 20)
libc, stack, CLONE_VM = ctypes.CDLL(None), ctypes.create_string_buffer(1 << 16), 0x100
assert libc.clone(libc.usleep, ctypes.byref(stack, 1 << 15), CLONE_VM | signal.SIGCHLD, 300000) > 0
os.wait()
"""
# Both main threads end first, so that the kernel finds the same memory in them: none.
CHILD_WITH_NO_MAIN_THREADS = """
import ctypes, os, threading, time
parent, child = os.getpid(), os.fork()
def go_on():
    if child:
        os.wait()
        os._exit(0)
    while any(") Z " not in open(f"/proc/{pid}/stat").read() for pid in (parent, os.getpid())):
        time.sleep(0.01)
    data = b"x" * (96 << 20)
    time.sleep(100)
threading.Thread(target=go_on).start()
ctypes.CDLL(None).pthread_exit(None)
"""
# In /proc/PID/status the groups come before the sizes, which are all that such a process shows.
IN_MANY_GROUPS = """
import ctypes, os, time
os.setgroups(range(1, 2000))
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
data = b"x" * (96 << 20)
time.sleep(100)
"""
MAPS_A_MEMFD = """
import ctypes, mmap, os, time
libc = ctypes.CDLL(None)
file, sparse = libc.memfd_create(b"full", 0), libc.memfd_create(b"sparse", 0)
os.ftruncate(file, 36 << 20)
os.ftruncate(sparse, 100 << 20)
pages = mmap.mmap(file, 0)
pages[::4096] = bytes(9 << 10)
time.sleep(0.3)
"""
MAPS_A_LARGE_FILE = """
import mmap, os, time
file = os.open("large", os.O_RDONLY)
pages = mmap.mmap(file, 0, prot=mmap.PROT_READ)
pages[::4096]
time.sleep(0.2)
"""
WRITES = """
import select, sys
for number in range(96):
    with open(str(number), "wb") as file:
        file.write(bytes(1 << 20))
    if select.select([sys.stdin], [], [], 0.02)[0]:
        break
sys.stdin.read()
"""
REFUSED = """
import ctypes, errno, fcntl, os, platform, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
def show(result):
    print(errno.errorcode[ctypes.get_errno()] if result < 0 else "done")
VM, SIGHAND, THREAD, UNSHARE, RESERVE_SPACE, SOCK_DIAG = 0x100, 0x800, 0x10000, 2, 0x40305828, 4
stack = ctypes.create_string_buffer(1 << 16)
show(libc.clone(libc.getpid, ctypes.byref(stack, 1 << 15), VM | SIGHAND | THREAD, None))
show(libc.syscall(436, 900, 901, UNSHARE))
file = os.open("file", os.O_CREAT | os.O_WRONLY)
libc.ioctl(file, RESERVE_SPACE, struct.pack("hhqq24x", 0, 0, 0, 16 << 20))
print(os.fstat(file).st_blocks, libc.socket(socket.AF_NETLINK, socket.SOCK_RAW, SOCK_DIAG))
"""


@pytest.fixture
def polls_memory(backend):
    if backend.name in WITH_OWN_KERNEL or not backend.enforcement["memory"].shortfall:
        pytest.skip("a kernel counts its memory")


@pytest.fixture
def polls_disk(backend):
    if backend.name in (*WITH_OWN_KERNEL, "docker"):
        pytest.skip("its guest does not see the host's disk as it is")


@pytest.fixture
def on_a_disk(backend):
    if subprocess.check_output(["stat", "-fc", "%T", backend.folder]) == b"tmpfs\n":
        pytest.skip("the files lie in memory")


@pytest.mark.parametrize(
    "way",
    [
        *("page tables", "segments", "messages", "semaphores", "pipes"),
        *(
            pytest.param(way, marks=not_in_gvisor)
            for way in (
                *("memfd", "memfd, with no main thread"),
                *("sockets", "sockets with no sender", "connections"),
            )
        ),
    ],
)
@pytest.mark.usefixtures("polls_memory")
async def test_memory_that_is_not_resident_counts_and_is_freed(start, way):
    sandbox = await start(memory_mb=56)
    result = await sandbox.run(python(HOARD, way, 96), timeout_s=PATIENCE_S)
    if result.kept_stderr == b"refused":
        pytest.skip("the backend refuses it altogether")
    assert result.out_of_memory, result.text
    after = await sandbox.run(python("import time; data = b'x' * (24 << 20); time.sleep(0.05)"))
    assert after.text == ""


@pytest.mark.usefixtures("polls_memory")
@not_in_gvisor
async def test_a_child_counts_though_it_and_its_parent_have_no_main_thread(start):
    sandbox = await start(memory_mb=56)
    result = await sandbox.run(python(CHILD_WITH_NO_MAIN_THREADS), timeout_s=PATIENCE_S)
    assert result.out_of_memory, result.text


@pytest.mark.usefixtures("polls_memory")
@not_in_gvisor
async def test_a_process_in_many_groups_counts(start, needs):
    needs("root")
    sandbox = await start(spec=SandboxSpec(root=True), memory_mb=56)
    result = await sandbox.run(python(IN_MANY_GROUPS), timeout_s=PATIENCE_S)
    assert result.out_of_memory, result.text


@pytest.mark.usefixtures("polls_memory")
@not_in_gvisor
async def test_files_in_dev_shm_count_with_the_rest(start, backend):
    if backend.name != "namespace":
        pytest.skip("it has no /dev/shm in memory")
    sandbox = await start(memory_mb=128)
    hold = python("import time; data = b'x' * (104 << 20); time.sleep(100)")
    await output(sandbox, "head -c 30M /dev/zero >/dev/shm/file")
    assert (await sandbox.run(hold)).out_of_memory


@pytest.mark.usefixtures("polls_memory")
@not_in_gvisor
async def test_reservations_and_idle_buffers_are_free_and_a_shared_file_counts_once(start):
    sandbox = await start(memory_mb=64)
    assert (await sandbox.run(python(SPARSE_AND_SHARED))).text == ""


@pytest.mark.parametrize("source", [ONE_ADDRESS_SPACE, MAPS_A_MEMFD], ids=["vfork", "memfd"])
@pytest.mark.usefixtures("polls_memory")
async def test_memory_that_shows_in_two_places_counts_once(start, source):
    sandbox = await start(memory_mb=64)
    assert (await sandbox.run(python(source))).text == ""


@pytest.mark.usefixtures("polls_memory", "on_a_disk")
@not_in_gvisor
async def test_pages_that_the_kernel_can_read_again_are_free(start):
    sandbox = await start(memory_mb=32)
    await output(sandbox, "head -c 40M /dev/zero >large")
    assert (await sandbox.run(python(MAPS_A_LARGE_FILE))).text == ""


@pytest.mark.usefixtures("polls_disk")
async def test_a_neighbours_use_is_neither_charged_nor_waited_for(start):
    sandbox, neighbour = await start(memory_mb=32, disk_mb=16), await start()
    worker = await sandbox.spawn(python(BUSY_AND_HIDDEN))
    await read_until(worker, b"ready\n")
    for way in ("memfd", "files", "sockets"):
        await read_until(await neighbour.spawn(python(HOARD, way, 48)), b"48")
    assert await sandbox.disk_bytes() < 4 * MIB
    worker.end_input()
    assert (await worker.wait()).text == ""


@pytest.mark.parametrize("fits", [False, True])
@pytest.mark.usefixtures("polls_disk", "on_a_disk")
@not_in_gvisor
async def test_writers_stand_still_until_the_host_has_measured(start, monkeypatch, fits):
    sandbox = await start(disk_mb=8)
    handle, may_measure = sandbox.connection.handle, asyncio.Event()
    measure = handle.disk_bytes

    async def measure_late():
        await may_measure.wait()
        return 0 if fits else await measure()

    async def stands_still():
        before = await measure()
        await asyncio.sleep(0.2)
        return await measure() == before > 4 * MIB and not (await sandbox.usage()).runnable

    monkeypatch.setattr(handle, "disk_bytes", measure_late)
    # With job control, the shell would tell of a job that it found stopped, and not wait for it.
    writer = await sandbox.spawn(["bash", "-c", 'set -m; "$@"; exit', "-", *python(WRITES)])
    await eventually(stands_still)
    assert await measure() < 96 * MIB
    may_measure.set()
    if fits:
        writer.end_input()
    result = await writer.wait(PATIENCE_S)
    assert result.text == "" if fits else "Out of disk space" in result.text


@pytest.mark.usefixtures("polls_disk")
async def test_ways_around_the_polls_are_refused(sandbox):
    assert (await output(sandbox, python(REFUSED))).split() == ["EPERM", "ENOSYS", "0", "-1"]
