"""Files that outlive their sandbox, and layers made of them."""

import os

import pytest

from envserver.sandbox import Disk, SandboxError, SandboxLimits, start_sandbox

MIB = 1 << 20
DESCRIBE = "cd /; find etc workspace -printf '%p %y %m %l\\n' | sort; cat workspace/a etc/hosts/*"


@pytest.fixture
def backend(shared_backend):
    return shared_backend[0]


async def run_on(backend, disk, command):
    async with await start_sandbox(backend, SandboxLimits(), disk=disk) as sandbox:
        return (await sandbox.run(command)).text


async def test_a_disk_keeps_its_files_but_never_a_forged_guest(backend, tmp_path):
    disk = Disk(tmp_path / "disk")
    await run_on(backend, disk, "echo kept > a; g=/opt/envserver/guest; rm -f $g; cp /bin/false $g")
    assert await run_on(backend, disk, "cat a") == "kept\n"


async def test_a_layer_has_every_kind_of_change_and_shares_none(backend, tmp_path):
    parent, layer = Disk(tmp_path / "parent"), tmp_path / "layer"
    await run_on(
        backend,
        parent,
        "echo one > a; ln -s /nowhere link; mkfifo pipe; touch secret; chmod 0 secret;"
        "mkdir -p d/e; truncate -s 500M sparse;"
        "rm /etc/hostname /etc/hosts; mkdir /etc/hosts; echo x > /etc/hosts/y",
    )
    assert await backend.copy_layer(parent, layer, 10 * MIB) < MIB
    first, second = (Disk(tmp_path / name, [layer]) for name in ("first", "second"))
    expected = await run_on(backend, parent, DESCRIBE)
    assert "etc/hostname" not in expected
    assert await run_on(backend, first, DESCRIBE) == expected

    await run_on(backend, first, "echo two >> a; rm -r d; mkdir d")
    assert await run_on(backend, second, DESCRIBE) == expected
    await backend.copy_layer(first, tmp_path / "upper", 10 * MIB)
    third = Disk(tmp_path / "third", [layer, tmp_path / "upper"])
    assert await run_on(backend, third, "cat a; ls d") == "one\ntwo\n"


async def test_a_copy_stops_at_its_budget(backend, tmp_path):
    disk = Disk(tmp_path / "disk")
    await run_on(backend, disk, "head -c 1M /dev/zero > a; for n in $(seq 20); do ln a a$n; done")
    with pytest.raises(SandboxError, match="uota exceeded"):
        await backend.copy_layer(disk, tmp_path / "layer", 10 * MIB)


async def test_swapping_a_folder_for_a_link_leads_no_copy_to_the_hosts_files(backend, tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host" / "canary").write_text("canary")
    swap = f"while :; do mkdir d; touch d/own; rm -r d; ln -s {tmp_path}/host d; rm d; done"
    disk = Disk(tmp_path / "disk")
    async with await start_sandbox(backend, SandboxLimits(), disk=disk) as sandbox:
        await sandbox.run(f"({swap}) 2>/dev/null &")
        for number in range(30):
            await backend.copy_layer(disk, tmp_path / f"layer{number}", 10 * MIB)
    copied = [
        name for n in range(30) for *_, names in os.walk(tmp_path / f"layer{n}") for name in names
    ]
    assert "canary" not in copied
