"""What a command cannot see or do. Each probe aims only at something that the test made."""

import contextlib
import functools
import os
import platform
import secrets
import socket
import sys
import tempfile
from pathlib import Path

import pydantic
import pytest

import envserver
from envserver.sandbox import SandboxSpec
from tests.sandbox.support import (
    HOSTS_ROOT,
    WITH_OWN_KERNEL,
    Sandboxes,
    eventually,
    host_descendants,
    host_lacks,
    host_pids,
    output,
    parse_status,
    python,
    root_only,
    unique_sleep,
)

CANARY = secrets.token_hex(8)
SYSTEM_FOLDER = Path("/usr/share")
# Prints "allowed", or the name of the error.
ATTEMPT = """
import ctypes, errno, os, resource, socket, sys
guest = os.getppid()
libc = ctypes.CDLL(None, use_errno=True)
def syscall(*arguments):
    if (result := libc.syscall(*map(ctypes.c_long, arguments))) < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
for attempt in sys.argv[1:]:
    try:
        exec(attempt)
        print("allowed")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
OPEN_FILES = """
import os, stat
for fd in range(1024):
    try:
        print(fd, "pipe" if stat.S_ISFIFO(os.fstat(fd).st_mode) else "other")
    except OSError:
        pass
"""
PRIVILEGES = """
import ctypes, os
libc, capabilities = ctypes.CDLL(None), (ctypes.c_uint32 * 6)()
assert libc.capget((ctypes.c_uint32 * 2)(0x20080522, 0), capabilities) == 0
no_new_privileges, seccomp = (libc.prctl(option, 0, 0, 0, 0) for option in (39, 21))
print(any(capabilities), no_new_privileges, seccomp, 0 in os.getresuid() + os.getresgid())
"""
CALLS = {
    "x86_64": {"ptrace": 101, "unshare": 272, "clone": 56, "keyctl": 250},
    "aarch64": {"ptrace": 117, "unshare": 97, "clone": 220, "keyctl": 219},
}[platform.machine()]


async def attempts(sandbox, *statements):
    outcomes = (await output(sandbox, python(ATTEMPT, *statements))).split()
    return dict(zip(statements, outcomes, strict=True))


async def assert_outcomes(sandbox, expected):
    assert await attempts(sandbox, *expected) == expected


async def assert_refused(sandbox, *statements):
    """Each backend has its own way, and so its own error."""
    outcomes = await attempts(sandbox, *statements)
    assert [statement for statement in statements if outcomes[statement] == "allowed"] == []


async def can_read(sandbox, path):
    """By a command, or by the guest on the host's behalf."""
    with contextlib.suppress(OSError):
        await sandbox.read_file(str(path))
        return True
    return (await sandbox.run(["cat", str(path)])).exit_code == 0


@contextlib.contextmanager
def canary_in(parent, mode=0o644):
    if os.statvfs(parent).f_flag & os.ST_RDONLY:
        pytest.skip(f"{parent} is read-only, so it can hold no canary")
    with tempfile.TemporaryDirectory(dir=parent, prefix="envserver-canary-") as folder:
        Path(folder).chmod(0o755)
        canary = Path(folder, "canary")
        canary.write_text(CANARY)
        canary.chmod(mode)
        yield canary


@contextlib.asynccontextmanager
async def sandbox_of_new_backend(make_backend, folder, hidden=()):
    with contextlib.closing(make_backend(folder, hidden)) as backend:
        async with Sandboxes(backend, folder) as sandboxes:
            yield await sandboxes.start()


async def test_signals_do_not_reach_the_guest(sandbox):
    await sandbox.run("for n in {1..64}; do kill -$n $PPID; done")
    by_file_owner = """
import fcntl, signal
for number in (0, signal.SIGKILL, signal.SIGSTOP):
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, guest)
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writer, b"x")
"""
    by_descriptor = "syscall(424, os.open(f'/proc/{guest}', 0), 9, 0, 0)"  # pidfd_send_signal
    await attempts(sandbox, by_file_owner, by_descriptor)
    assert await output(sandbox, "echo alive") == "alive\n"


async def test_the_guest_cannot_be_traced_or_starved(sandbox):
    await assert_refused(
        sandbox,
        f"syscall({CALLS['ptrace']}, 0x4206, guest, 0, 0)",  # PTRACE_SEIZE
        "open(f'/proc/{guest}/mem', 'rb')",
        "os.write(os.open(f'/proc/{guest}/oom_score_adj', os.O_WRONLY), b'1000')",
    )
    await assert_outcomes(
        sandbox,
        {
            "resource.prlimit(guest, resource.RLIMIT_NOFILE, (0, 0))": "EPERM",
            "os.setpriority(os.PRIO_PROCESS, guest, 19)": "EPERM",
            "os.sched_setaffinity(guest, os.sched_getaffinity(0))": "EPERM",
            "os.sched_setscheduler(guest, os.SCHED_IDLE, os.sched_param(0))": "EPERM",
            "os.sched_setaffinity(0, os.sched_getaffinity(0))": "allowed",
        },
    )


async def test_the_channel_is_out_of_reach(sandbox, backend):
    if "network" not in backend.lacks:
        await sandbox.listen(8000)
    await sandbox.spawn(["sleep", "100"])
    assert await output(sandbox, python(OPEN_FILES)) == "0 pipe\n1 pipe\n2 pipe\n"
    await assert_refused(
        sandbox,
        "os.open(f'/proc/{guest}/fd/0', os.O_RDONLY)",
        "os.open(f'/proc/{guest}/fd/1', os.O_WRONLY)",
        "syscall(438, syscall(434, guest, 0), 0, 0)",  # pidfd_getfd and pidfd_open
    )


async def test_a_link_cannot_turn_the_guest_on_itself(sandbox, backend):
    refusals = r"not permitted|denied|No such device|not implemented"
    if backend.name == "chroot":  # the guest has no /proc there
        refusals += "|No such file"
    for target in ("mem", "maps", "fd/0", "oom_score_adj"):
        await output(sandbox, ["ln", "-sfn", f"/proc/self/{target}", "link"])
        with pytest.raises(OSError, match=refusals):
            await sandbox.read_file("link")
        with pytest.raises(OSError, match=refusals):
            await sandbox.write_file("link", "1000")


async def test_a_command_has_no_privileges(sandbox):
    assert await output(sandbox, python(PRIVILEGES)) == "False 1 2 False\n"


async def test_risky_system_calls_are_refused(sandbox):
    new_user = 0x10000000
    await assert_outcomes(
        sandbox,
        {
            f"syscall({CALLS['unshare']}, {new_user})": "EPERM",
            f"syscall({CALLS['clone']}, {new_user}, 0, 0, 0, 0) or os._exit(0)": "EPERM",
            # Unfiltered, these arguments give other errors, and do nothing.
            f"syscall({CALLS['keyctl']}, -1)": "EPERM",
            "syscall(425, 0, 0)": "ENOSYS",  # io_uring_setup
            "syscall(435, 0, 0)": "ENOSYS",  # clone3
            "socket.socket(socket.AF_PACKET, socket.SOCK_RAW)": "EAFNOSUPPORT",
            "socket.socket(socket.AF_VSOCK)": "EAFNOSUPPORT",
            "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)": "EPROTONOSUPPORT",
        },
    )


async def test_everyday_programs_still_work(sandbox):
    program = """
import asyncio, sqlite3, ssl, subprocess, tempfile
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool, tempfile.NamedTemporaryFile() as file:
    print(list(pool.map(abs, [-1, -2])), asyncio.run(asyncio.sleep(0, 3)))
"""
    assert await output(sandbox, python(program)) == "[1, 2] 3\n"
    files = """
        set -e; echo a b | awk '{print $2}' >f; chmod 750 f; touch -d @5 f; mkdir d; cp -p f d
        tar -cf t d; rm -r d; tar -xf t; sed -i s/b/c/ f; mv f d/g; ls -l d/f >/dev/null
        stat -c '%a %Y' d/f; cat d/g; sleep 100 & kill $!; timeout 0.1 sleep 100 || echo $?
    """
    assert await output(sandbox, files) == "750 5\nc\n124\n"


async def test_a_sandbox_with_namespaces_has_shared_memory_terminals_and_names(
    sandbox, backend, needs
):
    needs("images")
    program = """
import multiprocessing, pty, socket
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), socket.gethostbyname("localhost"))
"""
    # In a chroot, only the guest can open one.
    if backend.name != "chroot" and not host_lacks(backend, "terminals"):
        program += "pty.openpty()"
    assert await output(sandbox, python(program)) == "[1, 2] 127.0.0.1\n"
    assert await output(sandbox, "whoami") == "agent\n"


async def test_on_the_host_a_command_is_not_root(start, backend):
    for root in [False] if "root" in backend.lacks else [False, True]:
        sandbox, sleep = await start(spec=SandboxSpec(root=root)), unique_sleep()
        await sandbox.spawn(sleep.split())
        if backend.name in WITH_OWN_KERNEL:  # what runs that kernel, then
            pids = host_descendants(sandbox.connection.handle._launcher._pid)
        else:
            pids = await eventually(functools.partial(host_pids, sleep))
        assert pids
        for pid in pids:
            with contextlib.suppress(FileNotFoundError):
                status = parse_status(Path(f"/proc/{pid}/status").read_text())
                assert str(HOSTS_ROOT) not in status["Uid"] + status["Gid"] + status["Groups"]


async def test_the_home_and_temporary_folders_are_absent(make_backend, tmp_path):
    with canary_in(Path.home()) as at_home, canary_in(tempfile.gettempdir()) as temporary:
        async with sandbox_of_new_backend(make_backend, tmp_path) as sandbox:
            for canary in (at_home, temporary):
                assert not await can_read(sandbox, canary)
                assert not await can_read(sandbox, f"/proc/1/root/../..{canary}")
            assert (await sandbox.run(["ls", str(tmp_path)])).exit_code != 0


@root_only
async def test_roots_files_in_system_folders_stay_private(sandbox, backend):
    with canary_in(SYSTEM_FOLDER) as public, canary_in(SYSTEM_FOLDER, 0o660) as private:
        assert await can_read(sandbox, public) == backend.shows(public)
        assert not await can_read(sandbox, private)


@root_only
async def test_system_folders_are_read_only(sandbox):
    with canary_in(SYSTEM_FOLDER, 0o666) as canary:
        assert (await sandbox.run(f"echo changed >{canary}")).exit_code != 0
        with pytest.raises(OSError, match=r"Read-only|Permission denied"):
            await sandbox.write_file(str(canary), "changed")
        assert canary.read_text() == CANARY


async def test_a_secret_is_hidden(make_backend, tmp_path):
    with canary_in(tmp_path) as secret:
        async with sandbox_of_new_backend(make_backend, tmp_path / "data", [secret]) as sandbox:
            assert not await can_read(sandbox, secret)


@root_only
async def test_secrets_and_data_under_a_system_folder_are_covered(make_backend, backend, tmp_path):
    with (
        canary_in(SYSTEM_FOLDER) as public,
        canary_in(SYSTEM_FOLDER) as file,
        canary_in(SYSTEM_FOLDER) as in_folder,
        canary_in(SYSTEM_FOLDER) as linked,
        canary_in(SYSTEM_FOLDER) as in_data,
    ):
        (tmp_path / "link").symlink_to(linked)
        hidden = [file, in_folder.parent, tmp_path / "link"]
        async with sandbox_of_new_backend(make_backend, in_data.parent, hidden) as sandbox:
            folders = [str(canary.parent) for canary in (public, file, in_folder, linked, in_data)]
            found = (await sandbox.run(["grep", "-rl", CANARY, *folders])).stdout.decode()
            # A chroot shows the host as it was when its tree was made, which this one just was.
            is_shown = backend.shows(public) or backend.name == "chroot"
            assert found.split() == ([str(public)] if is_shown else [])


@root_only
async def test_a_secret_folder_that_is_made_later_is_covered(make_backend, tmp_path):
    with canary_in(SYSTEM_FOLDER) as public:
        lake = public.parent / "new/lake"
        async with sandbox_of_new_backend(make_backend, tmp_path, [lake]) as sandbox:
            lake.mkdir(parents=True, exist_ok=True)
            lake.chmod(0o755)
            (lake / "canary").write_text(CANARY)
            assert not await can_read(sandbox, lake / "canary")


@root_only
async def test_packages_under_a_system_folder_are_covered(make_backend, tmp_path, monkeypatch):
    with canary_in(SYSTEM_FOLDER) as module:
        monkeypatch.setattr(sys, "path", [*sys.path, str(module.parent)])
        async with sandbox_of_new_backend(make_backend, tmp_path) as sandbox:
            assert not await can_read(sandbox, module)


async def test_the_servers_packages_are_absent(sandbox):
    for path in (envserver.__file__, pydantic.__file__, __file__):
        assert not await can_read(sandbox, path)
    listing = """
import glob, os, site
for folder in site.getsitepackages():
    for path in glob.glob(f"{folder}/**/*.py", recursive=True)[:20]:
        try:
            print(open(path).name)
        except OSError:
            pass
"""
    assert await output(sandbox, ["python", "-c", listing]) == ""


async def test_the_servers_variables_are_absent(make_backend, tmp_path, monkeypatch):
    monkeypatch.setenv("CANARY", CANARY)
    async with sandbox_of_new_backend(make_backend, tmp_path) as sandbox:
        seen = (await sandbox.run("env; cat /proc/*/environ /proc/*/cmdline")).text
    assert "PATH=" in seen
    assert CANARY not in seen


async def test_the_servers_open_files_are_absent(start, tmp_path):
    with open(tmp_path / CANARY, "w") as file:
        os.set_inheritable(file.fileno(), True)
        sandbox = await start()
    assert "other" not in await output(sandbox, python(OPEN_FILES))


async def test_the_hosts_listeners_are_out_of_reach(sandbox):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"\0{CANARY}", family=socket.AF_UNIX) as unix,
    ):
        await assert_refused(
            sandbox,
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()})",
        )
        with pytest.raises((ConnectionRefusedError, PermissionError)):
            await sandbox.connect(tcp.getsockname()[1])


async def test_there_is_no_interface_but_loopback(sandbox, backend, needs):
    needs("network")
    interfaces = await output(sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1")
    if not host_lacks(backend, "network namespaces"):  # or the host's are listed
        assert set(interfaces.split()) <= {"lo"}
    # An address reserved for documentation. Binding sends nothing.
    await assert_outcomes(sandbox, {"socket.socket().bind(('192.0.2.1', 0))": "EADDRNOTAVAIL"})


async def test_sandboxes_share_no_files(start):
    first, second = await start(), await start()
    make = "for f in {$PWD,~,${TMPDIR:-/tmp},/dev/shm,/etc}/canary; do echo >$f && echo $f; done"
    paths = (await first.run(make)).stdout.decode().split()
    assert len(paths) >= 3
    for other in (second, await start()):
        assert [path for path in paths if await can_read(other, path)] == []


async def test_sandboxes_share_no_processes(start):
    first, second = await start(), await start()
    sleep = unique_sleep()
    pid = await output(first, f"for n in 1 2 3 4 5 6; do /bin/true; done; {sleep} & printf $!")
    await output(first, f"kill -0 {pid}")
    assert (await second.run(f"kill -9 {pid}")).exit_code != 0
    assert sleep.split()[1] not in (await second.run("cat /proc/[0-9]*/cmdline")).text
    assert (await first.usage()).processes == 1


async def test_sandboxes_share_no_ports_or_ipc(start, needs, backend):
    needs("network")
    first, second = await start(), await start()
    await first.listen(8000)
    await attempts(first, "libc.shmget(1234, 4096, 0o1666)")
    probes = [
        "socket.create_connection(('127.0.0.1', 8000))",
        "libc.shmget(1234, 0, 0) < 0 and open('/absent')",
    ]
    has_ipc = backend.name not in ("process", "chroot")
    await assert_outcomes(first, dict.fromkeys(probes if has_ipc else probes[:1], "allowed"))
    await assert_refused(second, *probes)
