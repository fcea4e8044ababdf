"""What only the chroot backend has to get right. Each probe aims at what the test made."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile

import pytest

from envserver.sandbox import SandboxError, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backend import Disk
from envserver.sandbox.backends.chroot import ChrootBackend, host_tree, trees, users
from envserver.sandbox.backends.chroot import backend as chroot
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from tests.images.making import busybox_layer, entry, layer, write_layout
from tests.sandbox.support import (
    eventually,
    host_descendants,
    host_pids,
    output,
    root_only,
    unique_sleep,
)

pytestmark = root_only

SERVER = """
import asyncio, pathlib, sys
from envserver.sandbox import Disk, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends.chroot import ChrootBackend
from envserver.sandbox.images.store import ImageStore
async def main(folder):
    store, running = ImageStore(folder / "store", folder / "cache"), []
    backend = ChrootBackend(folder / "data", [], store, cgroups={})
    spec = SandboxSpec(store.use("small"))
    for disk in (None, Disk(folder / "disk")):
        running.append(await start_sandbox(backend, SandboxLimits(), spec=spec, disk=disk))
        await running[-1].run(f"echo kept >made; {sys.argv[2]} &")
    print("up", flush=True)
    await asyncio.sleep(100)
asyncio.run(main(pathlib.Path(sys.argv[1])))
"""
PLAY_AND_PRUNE = """
import asyncio, os, pathlib, sys
from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends.chroot import ChrootBackend
from envserver.sandbox.images.store import ImageStore
async def main(folder):
    store = ImageStore(folder / "store", folder / "cache")
    backend = ChrootBackend(folder / "data", [], store, cgroups={})
    spec = SandboxSpec(store.get("small"))
    async with await start_sandbox(backend, SandboxLimits(), spec=spec) as sandbox:
        print((await sandbox.run("cat /srv/beside")).text)
    store.cache.keep_only(())
    print(os.listdir(folder / "cache"))
asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(ImageStore(tmp_path / "store", tmp_path / "cache")) as store:
        yield store


@pytest.fixture
def spec(store, tmp_path):
    files = layer(
        entry("srv/app/given", content=bytes(2**21)),
        entry("srv/beside", content=b"beside\n"),
        entry("srv/open", content=b"open\n", mode=0o666),
        entry("usr/bin/link", "symlink", to="../../srv/app/made"),
    )
    layout = write_layout(tmp_path / "layout", busybox_layer(), files, WorkingDir="/srv/app")
    return SandboxSpec(import_image(store, str(layout), "small"))


@pytest.fixture(params=["with Landlock", "without"])
def backend(request, tmp_path, store, monkeypatch):
    if request.param == "without":
        monkeypatch.setattr(chroot, "has_landlock", lambda: False)
    with contextlib.closing(ChrootBackend(tmp_path / "data", [], store, cgroups={})) as backend:
        yield backend


@pytest.fixture
def start(backend, spec):
    async def start(disk=None, **limits):
        return await start_sandbox(backend, SandboxLimits(**limits), spec=spec, disk=disk)

    return start


@pytest.fixture
def canary():
    """On the host, where any user can read it."""
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:
        os.chmod(file.name, 0o644)
        yield file.name


def spares(store):
    return list(store.cache.folder.glob("*/spares/*"))


async def test_an_image_is_shared_and_only_the_users_folders_change(start, store):
    look = "pwd -P; stat -c %i /usr/bin/busybox; cat /srv/beside /srv/open; ls . /tmp ~"
    async with await start() as first, await start() as second:
        before = await output(first, look)
        assert before.startswith("/srv/app\n")
        await output(first, "echo a >made; echo b >/srv/open; touch /tmp/a ~/a")
        assert await output(first, "cat /usr/bin/link /srv/open") == "a\nb\n"
        for path in ("/a", "/srv/a", "/srv/beside", "/etc/passwd", "/usr/a", "/dev/a"):
            assert (await first.run(f"echo >>{path}")).exit_code != 0, path
        assert await output(second, look) == before
        assert await output(first, "id -u") != await output(second, "id -u")
        assert await output(second, "id -un") == "agent\n"
    assert len(spares(store)) == 2
    async with await start() as third:
        assert len(spares(store)) == 1
        assert await output(third, look) == before


async def test_the_guests_way_to_the_host_is_not_a_commands(start, canary):
    async with await start() as sandbox:
        guest = int(await output(sandbox, "echo $PPID"))
        for top in ("/..", "/dev/fd/63", f"/proc/{guest}/fd/63", "/proc/self/root/.."):
            assert re.search(
                "No such file|Not a dir", (await sandbox.run(f"cat {top}{canary}")).text
            )
            with pytest.raises((FileNotFoundError, NotADirectoryError)):
                await sandbox.read_file(f"{top}{canary}")
        assert (await sandbox.run("cat <&63")).exit_code != 0
        supervisor = await _supervisor_of(sandbox)
        assert (await sandbox.run(f"kill -0 {supervisor}")).exit_code != 0


async def _supervisor_of(sandbox):
    guest = int(await output(sandbox, "echo $PPID"))
    with open(f"/proc/{guest}/stat") as status:
        return int(status.read().split()[3])


async def test_an_id_that_a_process_has_is_not_taken(start, monkeypatch):
    user = users.new_user()
    monkeypatch.setattr(users, "new_user", lambda: user)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user, cwd="/") as other:
        with pytest.raises(SandboxError, match="taking a user id that no process has"):
            await start()
        assert other.poll() is None
    async with await start() as sandbox:
        assert await output(sandbox, "id -u") == f"{user}\n"


async def test_two_servers_keep_their_sandboxes_apart(start, store, spec, tmp_path, monkeypatch):
    with contextlib.closing(ChrootBackend(tmp_path / "other", [], store, cgroups={})) as other:
        async with await start(disk := Disk(tmp_path / "disk")) as first:
            pid = await output(first, "echo a >made; chmod 777 . made; sleep 100 & printf $!")
            async with await start_sandbox(other, SandboxLimits(), spec=spec) as second:
                for probe in (
                    "cat made",
                    f"cat {disk.folder}/root/srv/app/made",
                    f"cat /proc/{pid}/cwd/made",
                    f"cat /proc/{pid}/environ",
                    f"kill -0 {pid}",
                ):
                    assert (await second.run(probe)).exit_code != 0, probe
            user = int(await output(first, "id -u"))
            monkeypatch.setattr(users, "new_user", lambda: user)
            with pytest.raises(SandboxError, match="taking a user id that no process has"):
                await start_sandbox(other, SandboxLimits(), spec=spec)
            await output(first, f"kill -0 {pid}; cat /proc/{pid}/environ")


async def test_an_id_that_is_used_again_inherits_nothing(start, store, tmp_path, monkeypatch):
    user, disk = users.new_user(), Disk(tmp_path / "disk")
    monkeypatch.setattr(users, "new_user", lambda: user)
    owned = ["find", "/", "-type", "f", "-user", str(user), "-name", "left"]
    async with await start(disk) as first:
        await first.run("for f in $(find / -type d); do touch $f/left; done; setsid sleep 100 &")
        assert "/srv/app/left" in (await first.run(owned)).text
    assert not [path for path in store.cache.folder.rglob("*") if path.lstat().st_uid]
    async with await start() as second:
        assert await output(second, "id -u") == f"{user}\n"
        assert (await second.run(owned)).stdout == b""
        assert (await second.run(f"cat {disk.folder}/root/srv/app/left")).exit_code != 0


async def test_the_images_own_files_do_not_count_as_written(start, backend, tmp_path):
    disk = Disk(tmp_path / "disk")
    async with await start(disk, disk_mb=1) as sandbox:
        assert await sandbox.connection.handle.disk_bytes() < 2**16
        await output(sandbox, "echo a >made; ln made linked")
        await backend.copy_layer(disk, tmp_path / "layer", 2**20)
    assert not list(disk.folder.rglob("busybox"))
    for again in (disk, Disk(tmp_path / "fork", [tmp_path / "layer"])):
        async with await start(again) as sandbox:
            assert await output(sandbox, "echo b >>made; cat made; rm given") == "a\nb\n"


async def test_a_shared_file_that_was_linked_is_not_given_away(start, store, tmp_path):
    """Without `fs.protected_hardlinks`, a command could make this link."""
    disk = Disk(tmp_path / "disk")
    await (await start(disk)).close()
    [shared] = store.cache.folder.glob("*/done/tree/srv/beside")
    os.link(shared, disk.folder / "root/srv/app/linked")
    async with await start(disk) as sandbox:
        assert (await sandbox.run("echo changed >linked")).exit_code != 0
    assert (shared.stat().st_uid, shared.read_text()) == (0, "beside\n")


async def test_folders_are_not_lent_again_if_a_process_may_be_left(start, store, tmp_path):
    disk = Disk(tmp_path / "disk")
    async with await start(disk) as sandbox:
        await output(sandbox, "echo kept >made")
        os.kill(sandbox.connection.handle._launcher._pid, signal.SIGKILL)
    assert spares(store) == []
    async with await start(disk) as sandbox:
        assert await output(sandbox, "cat made") == "kept\n"


async def test_idle_folders_are_deleted_but_for_one(start, store, backend, monkeypatch):
    for sandbox in await asyncio.gather(start(), start(), start()):
        await sandbox.close()
    monkeypatch.setattr(chroot, "TIDY_EVERY_S", 0)
    backend.collect_garbage()
    assert len(spares(store)) == 3
    monkeypatch.setattr(trees, "LONGEST_IDLE_NS", 0)
    backend.collect_garbage()
    assert len(spares(store)) == 1


async def test_what_a_killed_server_borrowed_is_deleted(store, spec, tmp_path):
    command = [sys.executable, "-c", SERVER, tmp_path, "sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"up\n"
        finally:
            server.kill()
    [shared] = store.cache.folder.glob("*/done/tree/srv/beside")
    assert shared.stat().st_nlink == 3
    with contextlib.closing(ChrootBackend(tmp_path / "data", [], store, cgroups={})) as backend:
        disk = Disk(tmp_path / "disk")
        async with await start_sandbox(backend, SandboxLimits(), spec=spec, disk=disk) as sandbox:
            assert await output(sandbox, "cat made /srv/beside") == "kept\nbeside\n"
    assert (shared.stat().st_nlink, len(spares(store))) == (2, 1)

    store.forget("small")
    store.prune()
    assert list(store.cache.folder.iterdir()) == []


def kill_all_at_once(pids):
    """Stopped first, so that none of them cleans up after another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


async def sleepers(sleep, count):
    def found():
        pids = {pid for pid in host_pids(sleep) if os.stat(f"/proc/{pid}").st_uid}
        return len(pids) == count and pids

    return await eventually(found)


@pytest.mark.parametrize("by", ["the next server", "a neighbour that resumes"])
async def test_commands_end_though_their_launchers_were_killed_with_the_server(
    store, spec, tmp_path, by
):
    def open_backend():
        return contextlib.closing(ChrootBackend(tmp_path / "data", [], store, cgroups={}))

    command = [sys.executable, "-c", SERVER, tmp_path, sleep := unique_sleep()]
    with open_backend() as neighbour:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"up\n"
                orphans = await sleepers(sleep, 2)
                kill_all_at_once(host_descendants(server.pid) - orphans)
            finally:
                server.kill()
        assert host_pids(sleep) == orphans
        if by == "a neighbour that resumes":
            disk = Disk(tmp_path / "disk")
            async with await start_sandbox(neighbour, SandboxLimits(), spec=spec, disk=disk):
                assert len(host_pids(sleep)) == 1
        with open_backend():
            assert not host_pids(sleep)
    assert not os.listdir(tmp_path / "data")


async def test_a_close_ends_commands_whose_launcher_was_killed(start, backend):
    before = host_descendants(os.getpid())
    async with await start() as sandbox:
        await sandbox.run(f"{(sleep := unique_sleep())} &")
        orphans = await sleepers(sleep, 1)
        kill_all_at_once(host_descendants(os.getpid()) - before - orphans)
    assert not host_pids(sleep)
    assert not list(backend.folder.glob("user-*"))


async def test_a_dead_servers_id_that_is_in_use_again_is_spared(start, store, tmp_path):
    async with await start() as sandbox:
        pid = await output(sandbox, "sleep 100 & printf $!")
        (dead := tmp_path / "data" / ("0" * 12)).mkdir()
        users.record_of(int(await output(sandbox, "id -u")), dead).touch()
        ChrootBackend(tmp_path / "data", [], store, cgroups={}).close()
        assert not dead.exists()
        await output(sandbox, f"kill -0 {pid}")


async def test_files_do_not_pass_to_an_image_with_other_folders(start, backend, store, tmp_path):
    """That image's working directory lies behind a link that the first sandbox has made."""
    (tmp_path / "host/canary").mkdir(parents=True)
    async with await start(disk := Disk(tmp_path / "disk")) as sandbox:
        await output(sandbox, f"ln -s {tmp_path}/host link")
        await backend.copy_layer(disk, tmp_path / "layer", 2**24)
    layout = write_layout(tmp_path / "other", busybox_layer(), WorkingDir="/srv/app/link/canary")
    other = SandboxSpec(import_image(store, str(layout), "other"))
    fork = Disk(tmp_path / "fork", [tmp_path / "layer"])
    with pytest.raises(ImageError, match="cannot pass to another image or user"):
        await start_sandbox(backend, SandboxLimits(), spec=other, disk=fork)


async def test_a_data_folder_may_come_with_the_containers_image(store, spec, tmp_path):
    """As after `docker commit`, or a Dockerfile that runs envserver."""
    with contextlib.closing(ChrootBackend(tmp_path / "data", [], store, cgroups={})) as backend:
        await (await start_sandbox(backend, SandboxLimits(), spec=spec)).close()
    assert len(spares(store)) == 1
    with tempfile.TemporaryDirectory(dir=tmp_path.parent) as top:
        options = f"lowerdir={tmp_path},upperdir=upper,workdir=work,redirect_dir=off"
        mount = f"mkdir upper work root; mount -t overlay -o {options} none root && echo mounted"
        command = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
        command += [sys.executable, "-c", PLAY_AND_PRUNE, f"{top}/root"]
        ended = subprocess.run(command, cwd=top, capture_output=True, text=True)
    if "mounted" not in ended.stdout:
        pytest.skip("this host cannot mount an overlay")
    assert ended.stdout.split() == ["mounted", "beside", "[]"], ended.stderr


def test_a_tree_of_the_host_lasts_while_it_is_held_or_lately_used(store, monkeypatch):
    monkeypatch.setattr(host_tree, "_make", lambda folder, secrets: (folder / "root").mkdir())

    def after_an_install(digit):
        monkeypatch.setattr(host_tree.host, "fingerprint", lambda: f"sha256:{digit * 64}")
        return host_tree.HostTree([], [], store.cache)

    with contextlib.closing(after_an_install("1")) as running:
        held = running.get().tree
        store.prune()
        with contextlib.closing(after_an_install("2")) as ended:
            unheld = ended.get().tree
        host_tree.delete_idle_host_trees(store.cache)
        assert unheld.exists()
        monkeypatch.setattr(trees, "LONGEST_IDLE_NS", 0)
        with contextlib.closing(after_an_install("3")) as newest:
            assert [tree.exists() for tree in (newest.get().tree, held, unheld)] == [1, 1, 0]
    assert len(list(store.cache.folder.iterdir())) == 2


def test_the_hosts_files_are_shared_only_where_that_is_safe(tmp_path):
    (source := tmp_path / "source").mkdir()
    source.chmod(0o755)
    modes = {"plain": 0o644, "setuid": 0o4755, "open": 0o666, "private": 0o640, "covered": 0o644}
    for name, mode in modes.items():
        (source / name).touch()
        (source / name).chmod(mode)
    os.mkfifo(source / "pipe")
    host_tree._add(str(source), str(tmp_path / "tree"), {str(source / "covered")})
    found = {file.name: file.stat() for file in (tmp_path / "tree").iterdir()}
    assert {name: (s.st_mode & 0o7777, s.st_nlink) for name, s in found.items()} == {
        "plain": (0o644, 2),
        "setuid": (0o755, 1),
        "open": (0o644, 1),
    }
