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
from envserver.sandbox.backends.chroot import ChrootBackend, host_tree, trees
from envserver.sandbox.backends.chroot import backend as chroot
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from tests.images.making import busybox_layer, entry, layer, write_layout
from tests.sandbox.support import output, root_only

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
        await running[-1].run("echo kept >made; sleep 100 &")
    print("up", flush=True)
    await asyncio.sleep(100)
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
    user = chroot._new_user()
    monkeypatch.setattr(chroot, "_new_user", lambda: user)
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
            monkeypatch.setattr(chroot, "_new_user", lambda: user)
            with pytest.raises(SandboxError, match="taking a user id that no process has"):
                await start_sandbox(other, SandboxLimits(), spec=spec)
            await output(first, f"kill -0 {pid}; cat /proc/{pid}/environ")


async def test_an_id_that_is_used_again_inherits_nothing(start, store, tmp_path, monkeypatch):
    user, disk = chroot._new_user(), Disk(tmp_path / "disk")
    monkeypatch.setattr(chroot, "_new_user", lambda: user)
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
    command = [sys.executable, "-c", SERVER, tmp_path]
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
