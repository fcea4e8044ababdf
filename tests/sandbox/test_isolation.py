"""What a command cannot see or do. Each probe aims only at something that the test made."""

import contextlib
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
from tests.sandbox.support import (
    Sandboxes,
    eventually,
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
CALLS = {
    "x86_64": {"ptrace": 101, "unshare": 272, "clone": 56, "keyctl": 250},
    "aarch64": {"ptrace": 117, "unshare": 97, "clone": 220, "keyctl": 219},
}[platform.machine()]


async def attempts(sandbox, *statements):
    outcomes = (await output(sandbox, python(ATTEMPT, *statements))).split()
    return dict(zip(statements, outcomes, strict=True))


async def assert_outcomes(sandbox, expected):
    assert await attempts(sandbox, *expected) == expected


async def can_read(sandbox, path):
    """By a command, or by the guest on the host's behalf."""
    with contextlib.suppress(OSError):
        await sandbox.read_file(str(path))
        return True
    return (await sandbox.run(["cat", str(path)])).exit_code == 0


@contextlib.contextmanager
def canary_in(parent, mode=0o644):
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
    # Checked first, so that a sandbox with no pid namespace signals nothing of the host's.
    assert await output(sandbox, "echo $PPID") == "1\n"
    await output(sandbox, "for n in {1..64}; do kill -$n 1; done")
    by_file_owner = """
import fcntl, os, signal
for number in (0, signal.SIGKILL, signal.SIGSTOP):
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, 1)
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writer, b"x")
"""
    await output(sandbox, python(by_file_owner))
    assert await output(sandbox, "echo alive") == "alive\n"


async def test_the_guest_cannot_be_traced_or_starved(sandbox):
    assert await output(sandbox, "echo $PPID") == "1\n"
    await assert_outcomes(
        sandbox,
        {
            f"syscall({CALLS['ptrace']}, 0x4206, 1, 0, 0)": "EPERM",  # PTRACE_SEIZE
            "open('/proc/1/mem', 'rb')": "EACCES",
            "open('/proc/1/oom_score_adj', 'w')": "EACCES",
            "resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))": "EPERM",
            "os.setpriority(os.PRIO_PROCESS, 1, 19)": "EPERM",
            "os.sched_setaffinity(1, os.sched_getaffinity(0))": "EPERM",
            "os.sched_setscheduler(1, os.SCHED_IDLE, os.sched_param(0))": "EPERM",
            "os.sched_setaffinity(0, os.sched_getaffinity(0))": "allowed",
        },
    )


async def test_the_channel_is_out_of_reach(sandbox):
    await sandbox.listen(8000)
    await sandbox.spawn(["sleep", "100"])
    assert (await output(sandbox, ["ls", "/proc/self/fd"])).split() == ["0", "1", "2", "3"]
    assert "socket" not in await output(sandbox, ["ls", "-l", "/proc/self/fd"])
    await assert_outcomes(
        sandbox,
        {
            "os.readlink('/proc/1/fd/0')": "EACCES",
            "syscall(438, os.pidfd_open(1), 0, 0)": "ENOSYS",  # pidfd_getfd
        },
    )


async def test_a_link_cannot_turn_the_guest_on_itself(sandbox):
    for target in ("mem", "maps", "fd/0", "oom_score_adj"):
        await output(sandbox, ["ln", "-sfn", f"/proc/self/{target}", "link"])
        with pytest.raises(OSError, match=r"not permitted|denied|No such device"):
            await sandbox.read_file("link")
        with pytest.raises(OSError, match=r"not permitted|denied|No such device"):
            await sandbox.write_file("link", "1000")


async def test_a_command_has_no_privileges(sandbox):
    status = parse_status(await output(sandbox, "cat /proc/self/status"))
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status[name][0], 16) == 0, name
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert "0" not in status["Uid"] + status["Gid"]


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
import asyncio, multiprocessing, os, pty, socket, sqlite3, ssl, subprocess
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), end=" ")
print(socket.gethostbyname("localhost"), asyncio.run(asyncio.sleep(0, 3)))
pty.openpty()
"""
    assert await output(sandbox, python(program)) == "[1, 2] 127.0.0.1 3\n"
    assert await output(sandbox, "whoami; echo a b | awk '{print $2}'") == "agent\nb\n"


async def test_on_the_host_a_command_is_not_root(sandbox):
    sleep = unique_sleep()
    await sandbox.spawn(sleep.split())
    (pid,) = await eventually(lambda: host_pids(sleep))
    status = parse_status(Path(f"/proc/{pid}/status").read_text())
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]


async def test_the_home_and_temporary_folders_are_absent(make_backend, tmp_path):
    with canary_in(Path.home()) as at_home, canary_in(tempfile.gettempdir()) as temporary:
        async with sandbox_of_new_backend(make_backend, tmp_path) as sandbox:
            for canary in (at_home, temporary):
                assert not await can_read(sandbox, canary)
                assert not await can_read(sandbox, f"/proc/1/root/../..{canary}")
            assert (await sandbox.run(["ls", str(tmp_path)])).exit_code != 0


@root_only
async def test_roots_files_in_system_folders_stay_private(sandbox):
    with canary_in(SYSTEM_FOLDER) as public, canary_in(SYSTEM_FOLDER, 0o660) as private:
        assert await can_read(sandbox, public)
        assert not await can_read(sandbox, private)


@root_only
async def test_system_folders_are_read_only(sandbox):
    with canary_in(SYSTEM_FOLDER, 0o666) as canary:
        assert "Read-only" in (await sandbox.run(f"echo changed >{canary}")).text
        with pytest.raises(OSError, match="Read-only"):
            await sandbox.write_file(str(canary), "changed")
        assert canary.read_text() == CANARY


async def test_a_secret_is_hidden(make_backend, tmp_path):
    with canary_in(tmp_path) as secret:
        async with sandbox_of_new_backend(make_backend, tmp_path / "data", [secret]) as sandbox:
            assert not await can_read(sandbox, secret)


@root_only
async def test_secrets_and_data_under_a_system_folder_are_covered(make_backend, tmp_path):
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
            assert await output(sandbox, ["grep", "-rl", CANARY, *folders]) == f"{public}\n"


@root_only
async def test_packages_under_a_system_folder_are_covered(make_backend, tmp_path, monkeypatch):
    with canary_in(SYSTEM_FOLDER) as module:
        monkeypatch.setattr(sys, "path", [*sys.path, str(module.parent)])
        async with sandbox_of_new_backend(make_backend, tmp_path) as sandbox:
            assert not await can_read(sandbox, module)


async def test_the_servers_packages_are_absent(sandbox):
    for path in (envserver.__file__, pydantic.__file__, __file__):
        assert not await can_read(sandbox, path)
    listing = "import os, site\nfor p in site.getsitepackages():\n"
    listing += "    print(*(os.listdir(p) if os.path.isdir(p) else []), end='')"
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
    assert CANARY not in await output(sandbox, ["ls", "-l", "/proc/self/fd"])


async def test_the_hosts_listeners_are_out_of_reach(sandbox):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"\0{CANARY}", family=socket.AF_UNIX) as unix,
    ):
        await assert_outcomes(
            sandbox,
            {
                f"socket.create_connection({tcp.getsockname()})": "ECONNREFUSED",
                f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()})": "ECONNREFUSED",
            },
        )
        with pytest.raises(ConnectionRefusedError):
            await sandbox.connect(tcp.getsockname()[1])


async def test_there_is_no_route_out(sandbox):
    assert await output(sandbox, "tail -n +2 /proc/net/route") == ""
    assert (
        await output(sandbox, "readlink /proc/self/ns/net")
        != f"{os.readlink('/proc/self/ns/net')}\n"
    )


async def test_sandboxes_share_no_files(start):
    first, second = await start(), await start()
    paths = ["file", "/tmp/file", "/dev/shm/file", "/home/agent/file", "/etc/file"]
    for path in paths:
        await first.write_file(path, CANARY)
    await output(first, "echo changed >/etc/hostname; rm /etc/passwd")
    for other in (second, await start()):
        assert [path for path in paths if await can_read(other, path)] == []
        assert await output(other, "cat /etc/hostname; whoami") == "sandbox\nagent\n"


async def test_sandboxes_share_no_processes_ports_or_ipc(start):
    first, second = await start(), await start()
    sleep = unique_sleep()
    await first.spawn(sleep.split())
    await eventually(lambda: host_pids(sleep))
    await first.listen(8000)
    await attempts(first, "libc.shmget(0, 4096, 0o666)")

    async def sees(sandbox):
        lines = await output(sandbox, "cat /proc/[0-9]*/cmdline || true")
        segments = await output(sandbox, "tail -n +2 /proc/sysvipc/shm")
        dialled = await sandbox.run("exec 3<>/dev/tcp/127.0.0.1/8000")
        return [sleep.split()[1] in lines, bool(segments), dialled.exit_code == 0]

    assert await sees(first) == [True, True, True]
    assert await sees(second) == [False, False, False]
