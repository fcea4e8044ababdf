"""Files that outlive their sandbox, and layers made of them."""

import contextlib
import os
import tempfile
import time

import pytest

from envserver.sandbox import Disk, SandboxError, SandboxLimits, start_sandbox
from envserver.sandbox.backends import backend_class
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.programs import GUEST_PATH
from envserver.sandbox.starting import take_layer
from tests.sandbox.support import PATIENCE_S, output, read_until

COUNTER = "while read <ask; do echo $((++count)) >answer; done"
MIB = 1 << 20
DESCRIBE = "find . -printf '%p %y %m %l\\n' | sort; cat a ~/b; ls -d /etc/host*; cat /etc/hosts/*"


@pytest.fixture(autouse=True)
def _delete_disks(tmp_path):
    """Or what a backend keeps elsewhere for them would stay."""
    yield
    remove_tree(tmp_path)


async def run_on(backend, disk, command):
    async with await start_sandbox(backend, SandboxLimits(), disk=disk) as sandbox:
        return (await sandbox.run(command)).text


async def snapshot(backend, disk, layer, max_bytes=1024 * MIB, sandbox=None):
    return await take_layer(backend, disk, sandbox, layer, max_bytes)


def has_holes(folder):
    with tempfile.TemporaryFile(dir=folder) as file, contextlib.suppress(OSError):
        file.truncate(MIB)
        return os.lseek(file.fileno(), 0, os.SEEK_HOLE) == 0
    return False


async def test_a_disk_keeps_its_files_but_never_a_forged_guest(backend, tmp_path):
    disk = Disk(tmp_path / "disk")
    await run_on(
        backend, disk, f"echo kept >a; test -e {GUEST_PATH} && cp -f /bin/false {GUEST_PATH}"
    )
    assert await run_on(backend, disk, "cat a") == "kept\n"


async def test_a_disk_goes_on_under_the_next_server(make_backend, tmp_path):
    disk = Disk(tmp_path / "disk")
    for expected in ("1\n", "2\n"):
        with contextlib.closing(make_backend(tmp_path / "sandboxes", [])) as backend:
            assert await run_on(backend, disk, "echo >>a; wc -l <a") == expected
    remove_tree(disk.folder)
    make_backend(tmp_path / "sandboxes", []).close()
    assert list(tmp_path.glob("sandboxes/*/*")) == []


async def test_a_layer_has_every_kind_of_change_and_shares_none(backend, tmp_path):
    parent, layer = Disk(tmp_path / "parent"), tmp_path / "layer"
    await run_on(
        backend,
        parent,
        "echo one > a; echo home > ~/b; ln -s /nowhere link; mkfifo pipe; mkdir -p d/e;"
        "touch secret; chmod 400 secret;"
        "[ $PWD = /workspace ] && cd /etc && rm hostname hosts && mkdir hosts && echo x >hosts/y",
    )
    await snapshot(backend, parent, layer)
    first, second = (Disk(tmp_path / name, [layer]) for name in ("first", "second"))
    expected = await run_on(backend, parent, DESCRIBE)
    assert "one\nhome\n" in expected
    assert await run_on(backend, first, DESCRIBE) == expected

    await run_on(backend, first, "echo two >> a; rm -r d; mkdir d")
    assert await run_on(backend, second, DESCRIBE) == expected
    await snapshot(backend, first, tmp_path / "upper")
    third = Disk(tmp_path / "third", [layer, tmp_path / "upper"])
    assert await run_on(backend, third, "cat a; ls d") == "one\ntwo\n"


async def test_a_copy_stops_at_its_budget_and_the_sandbox_goes_on(backend, start, tmp_path):
    disk = Disk(tmp_path / "disk")
    sandbox = await start(disk=disk)
    await output(sandbox, "yes | head -c 12M > a; sleep 100 &")
    with pytest.raises(SandboxError, match="uota exceeded"):
        await snapshot(backend, disk, tmp_path / "layer", 10 * MIB, sandbox)
    assert await output(sandbox, "head -c 1 a") == "y"
    assert (await sandbox.usage()).processes == 1


async def test_a_counter_goes_on_separately_in_two_forks(backend, start, needs, tmp_path):
    needs("memory snapshots")
    disk, layer = Disk(tmp_path / "parent"), tmp_path / "layer"
    parent = await start(disk=disk)
    await output(parent, f"mkfifo ask answer; ({COUNTER}) >/dev/null 2>&1 &")
    talker = await parent.spawn("cat")

    async def count(sandbox, times):
        asking = f"for n in $(seq {times}); do echo >ask; read count <answer; done; echo $count"
        return int(await output(sandbox, asking))

    assert await count(parent, 3) == 3
    await snapshot(backend, disk, layer, sandbox=parent)
    first, second = [await start(disk=Disk(tmp_path / name, [layer])) for name in "ab"]
    assert [await count(first, 1), await count(second, 5), await count(first, 1)] == [4, 8, 5]
    assert await count(parent, 1) == 4
    await talker.write(b"still here\n")
    await read_until(talker, b"still here")

    luck = "head -c 16 /dev/urandom | od -An -tx1; date +%s"
    (*ours, now), (*theirs, _) = [(await output(each, luck)).split() for each in (first, second)]
    assert ours != theirs
    assert abs(int(now) - time.time()) < PATIENCE_S

    await snapshot(backend, Disk(tmp_path / "a", [layer]), tmp_path / "next", sandbox=first)
    assert await count(await start(disk=Disk(tmp_path / "c", [layer, tmp_path / "next"])), 1) == 6


async def test_a_snapshot_survives_a_deleted_file_that_is_open(backend, start, tmp_path):
    disk, layer = Disk(tmp_path / "parent"), tmp_path / "layer"
    parent = await start(disk=disk)
    await output(parent, "echo kept >a; exec 3>gone; rm gone; sleep 100 &")
    await snapshot(backend, disk, layer, sandbox=parent)
    assert (await parent.usage()).processes == 1
    assert await run_on(backend, Disk(tmp_path / "fork", [layer]), "cat a") == "kept\n"


@pytest.mark.parametrize("name", ["namespace", "process"])
async def test_copies_keep_holes_and_count_every_link(name, images, tmp_path):
    with contextlib.closing(backend_class(name)(tmp_path / "sandboxes", [], images)) as backend:
        disk = Disk(tmp_path / "disk")
        if has_holes(tmp_path):
            await run_on(backend, disk, "truncate -s 500M sparse")
            assert await snapshot(backend, disk, tmp_path / "small") < MIB
        await run_on(backend, disk, "head -c 1M /dev/zero >a; for n in {1..20}; do ln a a$n; done")
        with pytest.raises(SandboxError, match="uota exceeded"):
            await snapshot(backend, disk, tmp_path / "large", 10 * MIB)
        remove_tree(disk.folder)


async def test_swapping_a_folder_for_a_link_leads_no_copy_to_the_hosts_files(images, tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host" / "canary").write_text("canary")
    swap = f"while :; do mkdir d; touch d/own; rm -r d; ln -s {tmp_path}/host d; rm d; done"
    disk = Disk(tmp_path / "disk")
    with contextlib.closing(NamespaceBackend(tmp_path / "sandboxes", [], images)) as backend:
        async with await start_sandbox(backend, SandboxLimits(), disk=disk) as sandbox:
            await sandbox.run(f"touch secret; chmod 0 secret; ({swap}) 2>/dev/null &")
            for number in range(30):
                await backend.copy_layer(disk, tmp_path / f"layer{number}", 10 * MIB)
    copied = [
        name for n in range(30) for *_, names in os.walk(tmp_path / f"layer{n}") for name in names
    ]
    assert "secret" in copied
    assert "canary" not in copied
