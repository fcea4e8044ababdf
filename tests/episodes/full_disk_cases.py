"""`test_full_disk.py` runs these in a mount namespace of their own."""

import asyncio
import contextlib
import itertools
import os
import shutil
import subprocess

import pytest

from envserver import Score, tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import StartError, StorageError
from tests.episodes.restarting import UNSCORED, outcome
from tests.sums import Sums
from tests.waiting import eventually

MIB = 1 << 20
FILL = "for n in $(seq 40); do head -c 3M /dev/zero > big$n; done"


class Files(Sums):
    @tool
    async def write_file(self, path: str, content: str) -> str:
        """Write a file."""
        await self.sandbox.write_file(path, content)
        return "Written."


@pytest.fixture
async def small(host):
    assert os.readlink("/proc/self/ns/mnt") != os.environ["OUTER_MOUNTS"]
    host.data.mkdir()
    options = "size=48m,nr_inodes=12k"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", host.data], check=True)

    async def start(definition=Files, **limits):
        await host.start(LoadedEnvironment("sums", definition), free_mb=1, **limits)
        return host

    return start


@contextlib.contextmanager
def filled(data, *, inodes=False, leaving=0):
    (filler := data / "filler").mkdir()
    with contextlib.suppress(OSError):
        for number in itertools.count() if inodes else ():
            (filler / str(number)).touch()
        (filler / "blocks").write_bytes(bytes(shutil.disk_usage(data).free - leaving))
    try:
        yield
    finally:
        shutil.rmtree(filler)


async def submitted(player, last):
    return outcome(last if last.done else await player.call("submit"))


@pytest.mark.parametrize("inodes", [False, True])
@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("write_file", {"path": "total", "content": "6"}),
        ("bash", {"command": "(echo 6 > total || rm -f total) 2> /dev/null"}),
    ],
)
async def test_a_write_that_fails_leaves_it_unscored(small, name, arguments, has_started, inodes):
    host = await small()
    player = await host.reset(resume_key="k")
    if has_started:
        await player.do("bash", command="true")
    with filled(host.data, inodes=inodes):
        reply = await player.call(name, **arguments)
    # The reserve may have let the write through.
    assert (ending := await submitted(player, reply)) in (UNSCORED, ("submitted", 1))
    assert outcome((await host.reset(resume_key="k")).start) == ending


async def test_a_partial_file_that_is_deleted_at_once_hides_nothing(small):
    host = await small()
    player = await host.reset()
    with filled(host.data, leaving=MIB):
        await player.do("bash", command="head -c 2M /dev/zero > part && echo 6 > total; rm part")
    assert outcome(await player.call("submit")) == UNSCORED


async def test_a_job_that_fails_between_steps_is_remembered_over_a_restart(small):
    host = await small()
    player, idle = await host.reset(resume_key="k"), await host.reset()
    await idle.do("bash", command="echo 7 > total")
    job = "(until [ -e go ]; do sleep 0.02; done; echo 6 > total; touch tried) &"
    await player.do("bash", command=job)
    runner = player.session._episode.runner
    with filled(host.data):
        await runner.live.environment.sandbox.run(
            "touch go; until [ -e tried ]; do sleep 0.02; done"
        )
        await eventually(lambda: runner.faults.reason)
    assert (await idle.call("submit")).reward == 0
    with pytest.raises(StorageError, match="No fork"):
        await player.session.snapshot()
    await host.stop()
    player = await (await small()).reset(resume_key="k")
    await player.do("bash", command="true")
    assert outcome(await player.call("submit")) == UNSCORED


async def test_an_agent_that_tries_again_keeps_its_full_reward(small):
    host = await small()
    player = await host.reset()
    await player.do("bash", command="true")
    with filled(host.data):
        assert "No space" in await player.refusal("write_file", path="total", content="6")
    await player.do("write_file", path="total", content="6")
    assert (await player.call("submit")).reward == 1


async def test_a_set_up_that_could_not_write_starts_no_episode(small, host):
    class Building(Files):
        async def setup(self):
            await self.sandbox.run("true")
            with filled(host.data):
                await self.sandbox.run("echo built > needed")
                await asyncio.sleep(0.3)

    with pytest.raises(StartError, match="disk was full"):
        await (await small(Building)).reset()


@pytest.mark.parametrize("fork", [False, True])
async def test_a_verifier_that_could_not_write_gives_no_score(small, host, fork):
    class Copying(Files):
        async def verify(self, answer):
            async with self.fresh_sandbox(like=self.task, fork=fork) as sandbox:
                with filled(host.data, leaving=MIB):
                    result = await sandbox.run("head -c 2M /dev/zero > build && echo ok; rm build")
                    await asyncio.sleep(0.3)
                    await sandbox.run("head -c 2M /dev/zero > log")
                    await asyncio.sleep(0.3)
            return Score("ok" in result.text)

    player = await (await small(Copying)).reset()
    assert outcome(await player.call("submit")) == UNSCORED


async def test_parking_and_snapshots_on_a_full_disk_lose_nothing(small):
    host = await small()
    player = await host.reset(resume_key="k")
    await player.do("bash", command="echo 6 > total")
    with filled(host.data):
        with pytest.raises(StorageError):
            await player.session.snapshot()
        await player.session._episode.park_if_quiet()
    assert (await player.call("submit")).reward == 1


async def test_an_agent_that_fills_it_through_the_journal_is_graded(small):
    player = await (await small()).reset()
    flood = "head -c 1M /dev/urandom; head -c 1M /dev/urandom >&2; echo No space left"
    while not (reply := await player.call("bash", command=flood)).done:
        pass
    assert outcome(reply) == ("truncated", 0)


async def test_a_write_that_fails_unseen_on_a_nearly_full_disk_leaves_it_unscored(small):
    host = await small()
    player = await host.reset()
    with filled(host.data, leaving=200_000):
        await player.do("bash", command="(head -c 400k /dev/zero > a || rm a) 2> /dev/null")
    assert outcome(await player.call("submit")) == UNSCORED


async def test_no_episode_starts_without_inodes(small):
    host = await small()
    with filled(host.data, inodes=True), pytest.raises(StorageError, match="inodes"):
        await host.reset()


@pytest.mark.parametrize(
    ("command", "disk_mb"),
    [
        (FILL, 4),
        (FILL, 1024),
        (f"{FILL}; rm big*", 1024),
        (f"(while :; do {FILL}; done) &> /dev/null & sleep 1", 1024),
        ("seq 13000 | xargs touch", 1024),
        ("echo No space left on device", 1024),
    ],
)
async def test_an_agent_that_fills_it_is_graded(small, command, disk_mb):
    player = await (await small(disk_mb=disk_mb)).reset()
    reply = await player.call("bash", command=f"echo 7 > total; {command}")
    if not reply.done:
        reply = await player.call("bash", command="head -c 900K /dev/urandom | base64")
    assert (await submitted(player, reply))[1] == 0
    assert player.manager.journal.read("last").end.score.reward == 0
