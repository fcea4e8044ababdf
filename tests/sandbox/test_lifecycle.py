"""However a sandbox ends, it leaves no process, cgroup or folder."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from envserver.sandbox import SandboxBrokenError, SandboxError, SandboxLimits, start_sandbox
from tests.sandbox.support import (
    WITH_OWN_KERNEL,
    Sandboxes,
    eventually,
    host_cgroups,
    host_children,
    host_descendants,
    host_pids,
    output,
    parse_status,
    python,
    unique_sleep,
    wait_for_processes,
)

OWNER = """
import asyncio, pickle, sys
from envserver.sandbox import SandboxLimits, start_sandbox
async def main(make_backend, folder, command):
    sandbox = await start_sandbox(make_backend(folder, []), SandboxLimits())
    await sandbox.run(command)
    print("up", flush=True)
    await asyncio.sleep(100)
asyncio.run(main(*pickle.load(sys.stdin.buffer)))
"""


@pytest.fixture
def backend(make_backend, tmp_path):
    with contextlib.closing(make_backend(tmp_path, [])) as backend:
        yield backend


def footprint(folder):
    """The processes, cgroups, folders, mounts and sockets that the one backend there may hold."""
    owner = owner_in(folder)
    mounts = [word for word in Path("/proc/mounts").read_text().split() if str(folder) in word]
    kept = [path for path in owner.iterdir() if path.suffix != ".tar"]
    return {*host_children(), *host_cgroups(owner), *kept, *mounts, *claims_in(folder)}


def owner_in(folder):
    (owner,) = (path for path in folder.iterdir() if not path.name.endswith("-claims"))
    return owner


def claims_in(folder):
    """Each stands for a container, an image or a folder elsewhere."""
    return set(folder.glob("*-claims/*"))


async def settled(backend, folder, before):
    def is_clean():
        backend.collect_garbage()
        return footprint(folder) <= before

    await eventually(is_clean)  # a disk poll may be under way


async def host_processes(backend, sandbox, sleep):
    """Those that must end with a sandbox in which `sleep` runs."""
    if backend.name in WITH_OWN_KERNEL:
        return host_descendants(sandbox.connection.handle._launcher._pid)
    return await eventually(lambda: host_pids(sleep))


def any_alive(pids):
    """An orphan stays a zombie for as long as the host's process 1 leaves it."""
    for pid in pids:
        with contextlib.suppress(OSError):
            if parse_status(Path(f"/proc/{pid}/status").read_text())["State"][0] != "Z":
                return True
    return False


@pytest.mark.parametrize("scratch", [False, True])
async def test_closing_leaves_nothing(backend, tmp_path, scratch):
    before, sleep = footprint(tmp_path), unique_sleep()
    async with await start_sandbox(backend, SandboxLimits(), scratch=scratch) as sandbox:
        await output(sandbox, f"echo x >file; setsid {sleep} &")
        pids = await host_processes(backend, sandbox, sleep)
        assert any_alive(pids)
        assert footprint(tmp_path) - before
    assert not any_alive(pids)
    assert sandbox.connection.handle.channel.fileno() == -1
    await settled(backend, tmp_path, before)


async def test_awkward_files_are_deleted_and_no_link_is_followed(
    backend, tmp_path, tmp_path_factory
):
    canary = tmp_path_factory.mktemp("outside") / "canary"
    canary.touch(mode=0o400)
    before = footprint(tmp_path)
    async with await start_sandbox(backend, SandboxLimits()) as sandbox:
        await output(sandbox, f"mkdir -p a/b; ln -s {canary.parent} {canary} a; chmod 0 a/b a")
        await sandbox.run(python("import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')"))
    await settled(backend, tmp_path, before)
    assert canary.stat().st_mode & 0o777 == 0o400


async def test_cancelling_a_start_at_any_point_leaves_nothing(backend, tmp_path):
    await (await start_sandbox(backend, SandboxLimits())).close()  # its image is then ready
    before, cancelled = footprint(tmp_path), 0
    for turns in range(12):
        starting = asyncio.create_task(start_sandbox(backend, SandboxLimits()))
        for _ in range(turns):
            await asyncio.sleep(0.02 if backend.starts_slowly else 0)
        starting.cancel()
        try:
            await (await starting).close()
        except asyncio.CancelledError:
            cancelled += turns > 0
        await settled(backend, tmp_path, before)
    assert cancelled


async def test_a_cancelled_close_still_finishes(backend, tmp_path):
    before = footprint(tmp_path)
    sandbox = await start_sandbox(backend, SandboxLimits())
    closing = asyncio.create_task(sandbox.close())
    await asyncio.sleep(0)
    closing.cancel()
    await settled(backend, tmp_path, before)


async def test_a_closed_sandbox_refuses_everything(sandbox):
    running = asyncio.create_task(sandbox.run("sleep 100"))
    await asyncio.sleep(0)
    await asyncio.gather(sandbox.close(), sandbox.close())
    for use in (
        running,
        sandbox.run("true"),
        sandbox.spawn("true"),
        sandbox.read_file("file"),
        sandbox.write_file("file", ""),
        sandbox.list_files(),
        sandbox.connect(8000),
        sandbox.listen(8000),
        sandbox.usage(),
        sandbox.kill_all(),
    ):
        with pytest.raises(SandboxError, match="closed"):
            await use


async def test_a_guest_killed_from_outside_is_the_hosts_fault(backend, tmp_path):
    before, sleep = footprint(tmp_path), unique_sleep()
    async with await start_sandbox(backend, SandboxLimits()) as sandbox:
        running = asyncio.create_task(sandbox.run(sleep.split()))
        await wait_for_processes(sandbox, 1)
        pids = await host_processes(backend, sandbox, sleep)
        if backend.name not in WITH_OWN_KERNEL:
            pids = [int(parse_status(Path(f"/proc/{min(pids)}/status").read_text())["PPid"][0])]
            assert Path(f"/proc/{pids[0]}/comm").read_text() == "guest\n"
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with pytest.raises(SandboxError, match="from outside") as lost:
            await running
        assert not isinstance(lost.value, SandboxBrokenError)
    await settled(backend, tmp_path, before)


async def test_closing_a_backend_leaves_nothing(make_backend, tmp_path):
    backend = make_backend(tmp_path, [])
    owner = owner_in(tmp_path)
    await (await start_sandbox(backend, SandboxLimits())).close()
    backend.close()
    backend.close()
    assert (owner.exists(), claims_in(tmp_path), host_cgroups(owner)) == (False, set(), set())


async def test_a_killed_owner_is_cleared_away_by_the_next(make_backend, tmp_path):
    sleep = unique_sleep()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
        try:
            pickle.dump((make_backend, tmp_path, f"echo x >file; {sleep} &"), owner.stdin)
            owner.stdin.close()
            assert owner.stdout.readline() == b"up\n"
            folder = owner_in(tmp_path)
            await eventually(lambda: host_pids(sleep) or host_pids(str(folder)))
            pids = host_pids(sleep) | host_descendants(owner.pid)
            claims = claims_in(tmp_path)
        finally:
            owner.kill()

    await eventually(lambda: not any_alive(pids))
    with contextlib.closing(make_backend(tmp_path, [])):
        assert not folder.exists()
        assert not host_cgroups(folder)
        assert not claims & claims_in(tmp_path)


async def test_a_new_backend_spares_the_living_and_what_is_not_its_own(
    make_backend, backend, tmp_path
):
    (tmp_path / "notes").mkdir()
    async with Sandboxes(backend, tmp_path) as sandboxes:
        sandbox = await sandboxes.start()
        await sandbox.write_file("file", "kept")
        make_backend(tmp_path, []).close()
        assert await output(sandbox, "cat file") == "kept"
        assert await output(await sandboxes.start(), "echo ok") == "ok\n"
    assert (tmp_path / "notes").exists()


async def test_many_sandboxes_at_once(start, backend):
    count = 6 if backend.starts_slowly else 16
    sandboxes = await asyncio.gather(*(start() for _ in range(count)))
    answers = await asyncio.gather(*(output(s, f"echo {n}") for n, s in enumerate(sandboxes)))
    assert list(map(int, answers)) == list(range(count))


async def test_the_servers_own_settings_do_not_matter(make_backend, tmp_path):
    folder = tmp_path / "a, b: c"
    umask, timeout = os.umask(0o077), socket.getdefaulttimeout()
    socket.setdefaulttimeout(5)
    try:
        with contextlib.closing(make_backend(folder, [])) as backend:
            async with Sandboxes(backend, folder) as sandboxes:
                sandbox = await sandboxes.start()
                assert await output(sandbox, "umask; stat -c %a /etc") == "0022\n755\n"
                await sandbox.write_file("large", bytes(2**23))
                assert len(await sandbox.read_file("large")) == 2**23
    finally:
        os.umask(umask)
        socket.setdefaulttimeout(timeout)
