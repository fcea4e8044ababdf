"""A command's own entries in /proc, on the backends whose supervisor serves them."""

import contextlib
import os
import subprocess

import pytest

from envserver.sandbox.backends import backend_class
from tests.programs import need_program
from tests.sandbox.support import Sandboxes, output, python
from tests.sandbox.test_isolation import assert_refused, canary_in

RACE = """
import ctypes, os, sys, time
from mmap import mmap
libc, own, other = ctypes.CDLL(None), b"/proc/self/cmdline\\0", sys.argv[1].encode() + b"\\0"
shared = mmap(-1, 64)
if not (swapper := os.fork()):
    while True:
        for path in (own, other, b"/absent\\0"):
            shared[: len(path)] = path
seen, deadline, path = set(), time.time() + 30, (ctypes.c_char * 64).from_buffer(shared)
while len(seen) < 2 and time.time() < deadline:
    for _ in range(3000):
        fd = libc.open(path, 0)
        seen.add("refused" if fd < 0 else os.read(fd, 6).decode())
        libc.close(fd)
os.kill(swapper, 9)
print(*sorted(seen))
"""


@pytest.fixture(scope="module", params=["process", "chroot"])
def backend(request, tmp_path_factory, images, provide):
    folder, make = tmp_path_factory.mktemp("sandboxes"), backend_class(request.param)
    with provide(request.param), contextlib.closing(make(folder, [], images)) as backend:
        yield backend


@pytest.fixture
async def start(backend, tmp_path):
    async with Sandboxes(backend, tmp_path) as sandboxes:
        yield sandboxes.start


async def test_a_process_reads_its_own_entries_and_its_sandboxs(sandbox):
    assert await output(sandbox, "cat /proc/self/comm /proc/$$/comm; true") == "cat\nbash\n"
    assert "[stack]" in await output(sandbox, "cat /proc/self/maps")
    assert "MemTotal" in await output(sandbox, "cat /proc/meminfo")
    in_thread = """
import os, threading
def compare():
    first = lambda name: int(open(f"/proc/{name}/stat").read().split()[0])
    print(first("self") == os.getpid(), first("thread-self") == threading.get_native_id())
threading.Thread(target=compare).start()
"""
    assert await output(sandbox, python(in_thread)) == "True True\n"


async def test_its_links_give_the_paths_that_it_knows(sandbox):
    links = "readlink /proc/self/cwd /proc/self/fd/5 5>file; realpath /proc/self/exe"
    program = await output(sandbox, "realpath $(command -v realpath)")
    assert await output(sandbox, links) == f"{sandbox.workdir}\n{sandbox.workdir}/file\n{program}"


async def test_descriptors_can_be_opened_by_name(sandbox):
    assert await output(sandbox, "cat <(echo a); echo b | cat /dev/stdin") == "a\nb\n"
    assert await output(sandbox, "diff <(echo a) <(echo b) | tail -1; true") == "> b\n"
    assert await output(sandbox, "echo a | tee /dev/stdout /dev/fd/5 5>f; cat f") == "a\na\na\n"
    assert await output(sandbox, "cat <(sleep 0.1; echo late)") == "late\n"


async def test_a_mode_is_changed_without_following_links(sandbox):
    """The C library does it through /proc/self/fd."""
    change = "import ctypes; assert ctypes.CDLL(None).lchmod(b'file', 0o604) == 0"
    await sandbox.write_file("file", "")
    await output(sandbox, python(change))
    assert await output(sandbox, "stat -c %a file") == "604\n"


async def test_no_process_outside_is_shown(start):
    sandbox, other = await start(), await start()
    neighbour = int(await (await other.spawn("echo $$; sleep 100")).read())
    guest = int(await output(sandbox, "echo $PPID"))
    await assert_refused(
        sandbox,
        *(
            attempt
            for pid in (os.getpid(), neighbour, guest)
            for attempt in (
                *(f"open('/proc/{pid}/{name}')" for name in ("cmdline", "stat", "maps", "fd/0")),
                f"open('/proc/self/../{pid}/cmdline')",
                f"open('/proc/self/root/proc/{pid}/cmdline')",
                f"os.readlink('/proc/{pid}/exe')",
                f"os.open('../../{pid}/stat', 0, dir_fd=os.open('/proc/self/task/', 0))",
                f"open(f\"/dev/fd/{{os.open('/usr', 0)}}/../proc/{pid}/cmdline\")",
            )
        ),
        *("os.listdir('/proc')", "open('/proc/self/mem')", "open('/proc/self/comm', 'w')"),
    )


async def test_a_path_that_changes_during_the_call_shows_no_process_outside(sandbox):
    with subprocess.Popen(["sleep", "100"]) as canary:
        try:
            race = python(RACE, f"/proc/{canary.pid}/cmdline")
            assert await output(sandbox, race, timeout_s=60) == "python refused\n"
        finally:
            canary.kill()


async def test_the_address_sanitizer_tells_a_sound_program_from_a_faulty_one(sandbox):
    need_program("gcc")
    await sandbox.write_file("a.c", "int main(int n, char **v) { int a[2] = {0}; return a[n]; }")
    await output(sandbox, "gcc -fsanitize=address a.c && ./a.out")
    assert "stack-buffer-overflow" in (await sandbox.run("./a.out one")).text
    leak = "void *malloc(unsigned long); int main() { for (int i = 9; i--;) malloc(1); }"
    await sandbox.write_file("a.c", leak)
    assert "memory leaks" in (await sandbox.run("gcc -fsanitize=address a.c && ./a.out")).text


async def test_a_planted_link_leads_the_list_of_threads_nowhere_else(sandbox):
    with canary_in("/var/tmp") as canary:
        canary.parent.chmod(0o777)
        await sandbox.run(f"ln -s {canary.parent} /tmp/.threads-0")
        await assert_refused(sandbox, "os.open('canary', 0, dir_fd=os.open('/proc/self/task/', 0))")
        assert os.listdir(canary.parent) == ["canary"]
