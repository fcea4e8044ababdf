"""A sandbox that has not started must be told from one that has by nothing but its speed."""

import asyncio
import contextlib
import os
import random

import pytest

from envserver.episodes.host.data_folder import image_store
from envserver.sandbox import Disk, Sandbox, SandboxError, SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends import open_backend
from envserver.sandbox.blank import MAX_BYTES
from envserver.sandbox.starting import launch

PLAIN = ["a", "./a", "/workspace/b.py", ".hidden", "src/c", "src/deep/d", ".git/config"]
ODD = ["", ".", "src", "a/b", "a/", "src//c", "src/../e", "é", "x" * 300, "/tmp/t", "new\n"]
DESCRIBE = "find . -printf '%p %y %m %u %g\\n' | sort; cat a; touch src/new && echo writable"


@pytest.fixture
async def namespaces(tmp_path):
    backend = await open_backend("namespace", tmp_path / "sandboxes", image_store(tmp_path))
    with contextlib.closing(backend):
        yield backend


def lazy(backend, folder):
    disk, limits = Disk(folder), SandboxLimits()
    blank = backend.prepare_blank(disk)
    return Sandbox.lazy(blank, limits, lambda: launch(backend, limits, SandboxSpec(), disk))


async def outcome(work):
    try:
        return await work
    except OSError as error:
        return error.errno


async def play(sandbox, seed):
    dice, seen = random.Random(seed), []
    for path in dice.choices(PLAIN, k=8):
        await sandbox.write_file(path, dice.randbytes(dice.choice([0, 1, 5000])))
        seen.append(await sandbox.read_file(path))
        listing = await sandbox.list_files(leave_out=[".git"])
        seen.append({path: status.size for path, status in listing.files.items()})
    had_started = sandbox.connection is not None
    seen.append(await outcome(sandbox.write_file(ODD[seed], "odd")))
    seen += [await outcome(sandbox.read_file(path, max_bytes=9)) for path in [*PLAIN, *ODD]]
    return [*seen, (await sandbox.run(DESCRIBE)).stdout], had_started


@pytest.mark.parametrize("seed", range(len(ODD)))
async def test_it_answers_as_a_running_one_does(namespaces, tmp_path, seed):
    umask = os.umask(0o077)
    try:
        async with lazy(namespaces, tmp_path / "disk") as sandbox:
            seen, had_started = await play(sandbox, seed)
    finally:
        os.umask(umask)
    async with await start_sandbox(namespaces, SandboxLimits()) as running:
        assert seen == (await play(running, seed))[0]
    assert not had_started


@pytest.mark.parametrize("path", ["../../../canary", "{canary}", "/workspace/{canary}"])
async def test_no_path_leads_to_the_hosts_files(namespaces, tmp_path, path):
    (canary := tmp_path / "canary").write_text("the host's")
    async with lazy(namespaces, tmp_path / "disk") as sandbox:
        assert isinstance(await outcome(sandbox.read_file(path.format(canary=canary))), int)
    async with lazy(namespaces, tmp_path / "other") as sandbox:
        await outcome(sandbox.write_file(path.format(canary=canary), "the agent's"))
    assert canary.read_text() == "the host's"


async def test_the_host_never_touches_the_disk_once_a_command_has_run(namespaces, tmp_path):
    (canary := tmp_path / "canary").write_text("the host's")
    async with lazy(namespaces, tmp_path / "disk") as sandbox:
        await sandbox.write_file("a", "plain")
        await sandbox.run(["ln", "-sf", str(canary), "a"])
        assert isinstance(await outcome(sandbox.read_file("a")), int)
        await outcome(sandbox.write_file("a", "the agent's"))
    assert canary.read_text() == "the host's"


async def test_a_large_file_starts_it_and_one_start_serves_all_who_wait(namespaces, tmp_path):
    async with lazy(namespaces, tmp_path / "disk") as sandbox:
        writes = (sandbox.write_file(name, bytes(MAX_BYTES + 1)) for name in "ab")
        await asyncio.gather(*writes, sandbox.write_file("c", "small"))
        assert sandbox.connection is not None
        assert (await sandbox.run("ls")).text.split() == ["a", "b", "c"]


async def test_one_that_is_closed_while_it_starts_is_removed(namespaces, tmp_path):
    sandbox = lazy(namespaces, tmp_path / "disk")
    command = asyncio.create_task(sandbox.run("sleep 600"))
    await asyncio.sleep(0)
    await sandbox.close()
    with pytest.raises(SandboxError, match="closed"):
        await command
    unused = lazy(namespaces, tmp_path / "other")
    await unused.close()
    with pytest.raises(SandboxError, match="closed"):
        await unused.write_file("a", "late")
