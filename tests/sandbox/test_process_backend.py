"""What only the process backend has to close. Each probe aims at something that the test made."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import envserver
from envserver.sandbox import SandboxError
from envserver.sandbox.backends import open_backend
from envserver.sandbox.backends.process import ProcessBackend, access
from envserver.sandbox.engine import connect_engine
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images import host_mounts
from envserver.sandbox.images.importing import load_into_engine
from envserver.sandbox.images.pinning import compact_image
from tests.sandbox.support import Sandboxes, output, python
from tests.sandbox.test_isolation import assert_outcomes, assert_refused, can_read


@pytest.fixture
def outside():
    """A folder that the sandboxes' user owns and can reach, so that only we keep them out."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="envserver-canary-") as name:
        folder = Path(name)
        (folder / "readable").write_text("canary")
        (folder / "closed").write_text("canary")
        host_ids().give(folder, *folder.iterdir())
        yield folder


@pytest.fixture
async def start(tmp_path, images, outside, monkeypatch):
    monkeypatch.setattr(access, "SETTINGS", [*access.SETTINGS, outside / "readable"])
    with contextlib.closing(ProcessBackend(tmp_path, [], images, cgroups={})) as backend:
        async with Sandboxes(backend, tmp_path) as sandboxes:
            yield sandboxes.start


@pytest.mark.parametrize("name", ["readable", "closed"])
async def test_a_file_beyond_the_folder_cannot_be_changed(start, outside, name):
    sandbox, file = await start(), outside / name
    before = file.stat()
    await output(sandbox, f"ln -s {file} link; ln -s {outside} folder")
    assert ((await sandbox.run("cat link")).text == "canary") == (name == "readable")
    changes = [
        *("os.chmod({}, 0o777)", "os.utime({}, (1, 1))", "os.utime({})", "os.truncate({}, 0)"),
        *("os.chown({}, -1, os.getgid())", "os.setxattr({}, 'user.a', b'')"),
    ]
    routes = [
        *(
            repr(str(file)),
            "'link'",
            f"'folder/{name}'",
            repr(os.path.relpath(file, sandbox.workdir)),
        ),
        *("os.open('link', os.O_RDONLY)", "f\"/proc/self/fd/{os.open('link', os.O_PATH)}\""),
    ]
    await assert_refused(
        sandbox,
        *(change.format(route) for change in changes for route in routes),
        f"os.chmod('{name}', 0o777, dir_fd=os.open('folder', os.O_PATH))",
        *(f"os.{verb}('folder/{name}', 'mine')" for verb in ("link", "rename")),
        *("open('link', 'a')", "os.open('link', os.O_TRUNC)", f"os.unlink('folder/{name}')"),
        "import fcntl; fcntl.ioctl(os.open('link', 0), 0x40086602, bytes(8))",  # chattr
        "libc.inotify_add_watch(libc.inotify_init(), b'folder', 1) < 0 and open('/absent')",
    )
    after = file.stat()
    assert (after.st_ctime_ns, after.st_size) == (before.st_ctime_ns, before.st_size)


async def test_a_file_is_emptied_only_when_it_is_opened_for_writing(start):
    """Landlock allows all of these on the sandbox's own file, as its older versions do on any."""
    sandbox = await start()
    await sandbox.write_file("own", "kept")
    how = "bytes([0, os.O_TRUNC >> 8] + [0] * 22)"
    await assert_refused(
        sandbox,
        *(f"os.open('own', {mode} | os.O_TRUNC)" for mode in ("os.O_RDONLY", "os.O_ACCMODE")),
        f"libc.syscall(437, -100, b'own', {how}, 24) < 0 and open('/absent')",  # openat2
    )
    assert await output(sandbox, "cat own; : >own; cat own") == "kept"
    await output(sandbox, python("open('own', 'w+')"))


async def test_python_looks_for_no_package_that_it_could_not_read(start):
    sandbox = await start()
    assert "-packages" not in await output(sandbox, "python -c 'import sys; print(sys.path)'")


async def test_swapping_a_link_in_leads_no_chmod_outside(start, outside):
    sandbox, before = await start(), (outside / "closed").stat()
    swap = f"while :; do : >a; mv a f; ln -s {outside}/closed a; mv a f; done"
    await sandbox.run(f"({swap}) &")
    chmods = """
import os, time
outcomes, deadline = set(), time.time() + 30
while len(outcomes) < 2 and time.time() < deadline:
    for _ in range(2000):
        try:
            outcomes.add(os.chmod("f", 0o777))
        except PermissionError:
            outcomes.add("refused")
        except FileNotFoundError:
            pass
print(len(outcomes))
"""
    assert await output(sandbox, python(chmods), timeout_s=60) == "2\n"
    assert (outside / "closed").stat().st_mode == before.st_mode


async def test_the_same_calls_work_within_the_folder(start):
    sandbox = await start()
    await output(sandbox, "touch f; ln -s absent link; mkdir d")
    calls = [
        *("os.chmod('f', 0o640)", "os.fchmod(os.open('f', 0), 0o600)", "os.utime('f', (1, 2))"),
        *("os.utime('link', (1, 3), follow_symlinks=False)", "os.chmod('d', 0o500)"),
        "os.chmod('../f', 0o604, dir_fd=os.open('d', 0))",
        "socket.socketpair()",
    ]
    await assert_outcomes(
        sandbox, dict.fromkeys(calls, "allowed") | {"os.chmod('no', 0)": "ENOENT"}
    )
    assert await output(sandbox, "stat -c '%a %Y' f link") == "604 2\n777 3\n"


async def test_named_sockets_are_out_of_reach(start, outside):
    with (
        socket.create_server(str(outside / "stream"), family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(str(outside / "datagrams"))
        host_ids().give(*outside.iterdir())
        await assert_refused(
            await start(),
            f"socket.socket(socket.AF_UNIX).connect('{outside}/stream')",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{outside}/datagrams')",
            f"socket.socketpair(type=socket.SOCK_RAW)[0].sendto(b'x', '{outside}/datagrams')",
        )


async def test_a_process_of_the_same_user_is_out_of_reach(start):
    ids = {"user": host_ids().user, "group": host_ids().group} if os.geteuid() == 0 else {}
    with subprocess.Popen(["sleep", "100"], start_new_session=True, **ids) as canary:
        try:
            pid = canary.pid
            await assert_refused(
                await start(),
                *(f"os.kill({pid}, 9)", f"os.killpg({pid}, 9)", f"os.pidfd_open({pid})"),
                f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (0, 0))",
                f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
                f"os.setpriority(os.PRIO_PGRP, {pid}, 19)",
                f"os.sched_setaffinity({pid}, [0])",
                *(f"open('/proc/{pid}/{name}')" for name in ("cmdline", "environ", "mem", "stat")),
                f"os.readlink('/proc/{pid}/cwd')",
            )
            assert canary.poll() is None
        finally:
            canary.kill()


async def test_another_episodes_folder_and_terminal_are_out_of_reach(start):
    first, second = await start(), await start()
    await first.write_file("file", "canary")
    terminal = await first.spawn("tty; sleep 100", tty=True)
    name = (await terminal.read()).decode().strip()
    assert name.startswith("/dev/pts/")
    await assert_refused(
        second,
        *(f"open('{first.workdir}/file')", f"os.listdir('{first.workdir}')", f"open('{name}')"),
        f"os.chmod('{first.workdir}/file', 0)",
    )
    with pytest.raises(PermissionError):
        await second.read_file(f"{first.workdir}/file")


@pytest.fixture
def system(outside, monkeypatch):
    """Stands in for /usr, with envserver among its packages."""
    packages = outside / "lib/python3/site-packages"
    for name in (packages / "envserver/own", outside / "app/tasks/answer", outside / "lib/library"):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text("canary")
    outside.chmod(0o755)
    monkeypatch.setattr(host_mounts, "SYSTEM_FOLDERS", [*host_mounts.SYSTEM_FOLDERS, outside])
    monkeypatch.setattr(host_mounts, "OWN_PACKAGE", packages / "envserver")
    monkeypatch.setattr(sys, "path", [*sys.path, str(packages)])
    return outside


async def test_it_starts_when_a_system_folder_holds_envserver_tasks_and_data(system, images):
    own, tasks, data = host_mounts.OWN_PACKAGE, system / "app/tasks", system / "data"
    with contextlib.closing(ProcessBackend(data, [own, tasks], images, cgroups={})) as backend:
        (data / "journal").write_text("canary")
        data.chmod(0o755)
        async with Sandboxes(backend, data) as sandboxes:
            sandbox = await sandboxes.start()
            assert await output(sandbox, f"cd {system}/lib; ls; cat library") == (
                "library\npython3\ncanary"
            )
            for secret in (own / "own", tasks / "answer", data / "journal"):
                assert not await can_read(sandbox, secret)
                assert not backend.shows(secret)
            await assert_refused(sandbox, f"os.listdir('{tasks}')", f"os.listdir('{data}')")
        assert backend.shows(system / "lib/library")


async def test_it_refuses_a_data_folder_whose_names_it_could_not_hide(system, images):
    with pytest.raises(SandboxError, match="Sandboxes could list"):
        await open_backend("process", host_mounts.OWN_PACKAGE / "data", images, [])


@pytest.mark.slow
def test_auto_picks_it_in_a_default_container_and_episodes_are_graded(provide, images, tmp_path):
    project, image = Path(envserver.__file__).parents[1], compact_image(images)
    shown = {"/usr", sys.base_prefix, sys.prefix, str(project)}
    with provide("docker"), connect_engine() as engine:
        tag = load_into_engine(engine, "compact", image.description, image.layers, tmp_path)
        container = engine.create_container(
            tag,
            [sys.executable, "-m", "envserver", "run", "coding", "-n", "5", "--json"],
            user="1000",
            environment={"HOME": "/tmp"},
            host_config=engine.create_host_config(binds=[f"{each}:{each}:ro" for each in shown]),
        )
        engine.start(container)
        status = engine.wait(container)["StatusCode"]
        assert status == 0, engine.logs(container).decode()
        summary = json.loads(engine.logs(container, stderr=False))
        engine.remove_container(container)
    assert (summary["backend"], summary["episodes"], summary["mean_reward"]) == ("process", 5, 1)
