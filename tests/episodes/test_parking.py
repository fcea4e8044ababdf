"""Episodes without their sandboxes: parked, forked, frozen, or failing to start."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from envserver import tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import ExpiredError, ResumeError, StartError, StorageError
from envserver.episodes.provisioning import sandboxes
from envserver.episodes.recovery import snapshots
from envserver.episodes.sessions.registry import Sessions
from envserver.sandbox import SandboxError
from envserver_protocol.requests import CallTool, Reset
from tests.leftovers import processes_that_mention
from tests.sums import SUMS, Sums
from tests.waiting import eventually


class Client:
    def __init__(self, sessions):
        self.sessions, self.manager = sessions, sessions.manager
        with sessions.hold(sessions.create(durable=False)) as self.session:
            pass

    async def reset(self, **arguments):
        self.start = await self.session.reset(Reset(**arguments))
        return self

    async def call(self, tool, **arguments):
        return await self.session.step(CallTool(tool_name=tool, arguments=arguments))

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments)).observation.result.text

    async def parked(self):
        await eventually(lambda: self.manager.stats()["parked"] == 1)

    def another(self):
        return Client(self.sessions)

    def disconnect(self):
        self.sessions.leave(self.session.id, "Cut.")


@pytest.fixture
def connect(start_manager):
    async def connect(loaded=SUMS, **limits):
        return Client(Sessions(await start_manager(SUMS, **limits), loaded))

    return connect


async def test_an_idle_episode_gives_its_slot_back_and_wakes_with_files_and_state(connect):
    client = await (await connect(park_s=0.1, max_episodes=1)).reset(task_id="sum-3")
    await client.call("count", by=5)
    await client.call("bash", command="echo 6 > total")
    await client.parked()
    assert client.manager.stats()["sandboxes"] == 0
    await (await client.another().reset()).call("submit")
    assert await client.text("count") == "6 100"
    await client.parked()
    assert (await client.session.finish()).reward == 1
    end = client.manager.journal.read(client.start.metadata.trajectory_id).end
    assert set(end.submitted_files) == {"total"}


async def test_background_processes_keep_an_attached_episode_awake_and_their_loss_is_told(connect):
    client = await (await connect(park_s=0.1, max_episodes=1)).reset(resume_key="k")
    await client.call("bash", command="sleep 300 &")
    await asyncio.sleep(0.5)
    assert await client.text("bash", command="pgrep -c sleep") == "1\n"
    client.disconnect()
    await (await client.another().reset()).call("submit")
    back = await client.another().reset(resume_key="k")
    assert "background processes ended" in await back.text("bash", command="true")
    assert await back.text("bash", command="echo once") == "once\n"


async def test_a_detached_episode_makes_way_for_a_reset_that_waits(connect):
    client = await (await connect(max_episodes=1)).reset(resume_key="k")
    await client.call("count")
    client.disconnect()
    await (await client.another().reset()).call("submit")
    assert await (await client.another().reset(resume_key="k")).text("count") == "2 100"


async def test_the_time_budget_stands_still_while_nobody_is_there(connect):
    client = await (await connect(episode_s=2, park_s=0.1)).reset(resume_key="k")
    client.disconnect()
    await asyncio.sleep(2.2)
    assert not (await (await client.another().reset(resume_key="k")).call("count")).done


async def test_between_http_requests_a_keyed_episode_is_not_charged(start_manager):
    sessions = Sessions(await start_manager(SUMS, episode_s=1.5), SUMS)
    with sessions.hold(sessions.create()) as session:
        await session.reset(Reset(resume_key="k"))
    await asyncio.sleep(1.7)
    with sessions.hold(session.id):
        assert not (await session.step(CallTool(tool_name="count"))).done


async def test_parking_neither_loses_shared_memory_nor_cries_wolf(connect):
    client = await (await connect(park_s=0.1)).reset()
    await client.call("bash", command="echo kept > /dev/shm/a")
    await asyncio.sleep(0.5)
    assert (
        await client.text("bash", command="cat /dev/shm/a; rm /dev/shm/a; sleep 0.2 &") == "kept\n"
    )
    await client.parked()
    assert await client.text("bash", command="echo quiet") == "quiet\n"


async def test_an_episode_that_timed_out_on_a_full_server_is_graded_once_there_is_a_slot(connect):
    limits = {"max_episodes": 1, "wait_s": 0.05, "park_s": 0.1, "episode_s": 2, "lease_s": 2.5}
    client = await (await connect(**limits)).reset(task_id="sum-3")
    await client.call("bash", command="echo 6 > total")
    await client.parked()
    capacity = client.manager.services.capacity
    await capacity.take()
    await asyncio.sleep(2.7)
    capacity.give_back()
    await eventually(lambda: client.manager.stats()["episodes"] == 0)
    end = client.manager.journal.read("last").end
    assert (end.status, end.score.reward) == ("truncated", 1)


async def test_a_number_that_the_journal_cannot_keep_does_not_spoil_a_retry(connect):
    client = await (await connect()).reset()
    action = CallTool(tool_name="count", arguments='{"by": 1e999}', metadata={"step": 1})
    assert await client.session.step(action) == await client.session.step(action)


async def test_a_key_keeps_to_its_arguments(connect):
    client = await (await connect()).reset(seed=1, resume_key="k", labels={"try": 1})
    with pytest.raises(ResumeError, match="other arguments"):
        await client.another().reset(seed=2, resume_key="k")
    assert not (await client.call("count")).done
    await client.another().reset(seed=1, resume_key="k", labels={"try": 2})


async def test_two_resets_with_one_new_key_open_one_episode(connect):
    client = await connect()
    both = await asyncio.gather(
        client.reset(resume_key="k"), client.another().reset(resume_key="k")
    )
    assert len({each.start.metadata.trajectory_id for each in both}) == 1


async def test_forks_share_their_history_and_nothing_else(connect, tmp_path):
    parent = await (await connect()).reset(task_id="sum-3", seed=9)
    await parent.call("count", by=5)
    await parent.call("bash", command="echo 6 > total; sleep 300 &")
    snapshot = await parent.session.snapshot()
    first, second = [await parent.another().reset(snapshot=snapshot) for _ in range(2)]
    assert [past.action.tool_name for past in first.start.metadata.history] == ["count", "bash"]
    await first.call("bash", command="echo 7 > total")
    assert await first.text("count") == "6 100"
    assert await parent.text("bash", command="pgrep -c sleep; cat total") == "1\n6\n"
    assert [(await each.call("submit")).reward for each in (parent, first, second)] == [1, 0, 1]

    trajectory_id = second.start.metadata.trajectory_id
    trajectory = parent.manager.journal.read(trajectory_id)
    assert (trajectory.start.seed, len(trajectory.steps)) == (9, 3)
    assert "sleep 300" not in next(tmp_path.glob(f"data/journal/*/{trajectory_id}*")).read_text()
    with pytest.raises(ResumeError, match="of the task 'sum-3'"):
        await parent.reset(snapshot=snapshot, task_id="sum-4")


async def test_an_expired_snapshot_says_so_and_its_files_go_with_its_last_fork(
    connect, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "GRACE_S", 0)
    parent = await (await connect(snapshot_s=3, park_s=0.1)).reset(task_id="sum-3")
    await parent.call("bash", command="echo 6 > total")
    snapshot = await parent.session.snapshot()
    fork = await parent.another().reset(snapshot=snapshot)
    await eventually(lambda: not list(tmp_path.glob("data/snapshots/*")))
    with pytest.raises(ExpiredError, match="snapshot has expired"):
        await parent.another().reset(snapshot=snapshot)
    with pytest.raises(ResumeError, match="No snapshot has this id"):
        await parent.another().reset(snapshot="../../journal")
    assert (await fork.call("submit")).reward == 1
    await eventually(lambda: not list(tmp_path.glob("data/layers/*")))


async def test_a_snapshot_over_the_budget_is_refused_and_harms_nothing(connect, tmp_path):
    client = await (await connect(snapshots_mb=3)).reset()
    await client.call("bash", command="head -c 2M /dev/zero > big")
    await client.session.snapshot()
    with pytest.raises(StorageError, match="snapshots_mb"):
        await client.session.snapshot()
    assert len(list(tmp_path.glob("data/snapshots/*"))) == 1
    assert not (await client.call("count")).done


async def test_an_expensive_setup_runs_once_for_a_group(connect):
    runs = []

    class Expensive(Sums):
        async def setup(self):
            await super().setup()
            runs.append(self.seed)
            await self.sandbox.run(f"sleep 0.3; echo {self.seed} > built")

    client = await connect(LoadedEnvironment("sums", Expensive))
    group = await asyncio.gather(
        *(client.another().reset(task_id="sum-3", seed=s) for s in [1] * 4 + [2])
    )
    assert sorted(runs) == [1, 2]
    assert [await each.text("bash", command="cat built; rm built") for each in group] == [
        "1\n"
    ] * 4 + ["2\n"]
    assert await group[3].text("count") == "1 100"


class Declared(Sums):
    restore = "replay"
    notes = ()

    @tool
    def note(self, word: str) -> str:
        """Remember a word outside `state`."""
        self.notes = (*self.notes, word)
        return " ".join(self.notes)


class Undeclared(Declared):
    restore = "state"

    async def setup(self):
        await super().setup()
        self.notes = ()


@pytest.mark.parametrize("definition", [Declared, Undeclared])
async def test_what_state_cannot_hold_comes_back_by_replay(connect, definition):
    client = await (await connect(LoadedEnvironment("sums", definition), park_s=0.1)).reset(
        resume_key="k"
    )
    await client.call("note", word="a")
    await client.call("bash", command="echo x >> n")
    fork = await client.another().reset(snapshot=await client.session.snapshot())
    client.disconnect()
    await eventually(lambda: client.manager.stats()["episodes"] == 1)
    for each in (fork, await client.another().reset(resume_key="k")):
        assert await each.text("note", word="b") == "a b"
        assert await each.text("bash", command="cat n") == "x\n"


async def test_a_frozen_sandbox_is_ended_and_its_files_are_graded(connect, tmp_path):
    client = await (await connect(frozen_s=1, command_s=2)).reset(task_id="sum-3")
    await client.call("bash", command="echo 6 > total")
    (launcher,) = processes_that_mention(tmp_path / "data" / "episodes")
    guest = int(Path(f"/proc/{launcher}/task/{launcher}/children").read_text())
    os.kill(guest, signal.SIGSTOP)
    end = await client.call("bash", command="true")
    assert (end.reward, end.metadata.status) == (1, "truncated")
    assert "frozen_s" in end.metadata.reason
    assert not Path(f"/proc/{guest}").exists()


@pytest.mark.parametrize("sabotage", ["chmod 0 /", "chmod -R 0 /opt /dev /etc /tmp", "rm -rf /*"])
async def test_wrecking_its_root_before_a_restart_does_not_leave_an_agent_unscored(
    connect, sabotage
):
    client = await (await connect(park_s=0.05)).reset(resume_key="k")
    await client.call("bash", command=sabotage)
    client.disconnect()
    await eventually(lambda: client.manager.stats()["episodes"] == 0)
    back = await client.another().reset(resume_key="k")
    assert (await back.session.finish()).reward == 0


@pytest.mark.parametrize(("failures", "starts"), [(2, True), (3, False)])
async def test_a_failed_start_is_tried_three_times(connect, monkeypatch, failures, starts):
    client = await connect()
    backend, real_start, tries = client.manager.backend, client.manager.backend.start, []
    monkeypatch.setattr(sandboxes, "PAUSES_BEFORE_RETRIES_S", (0, 0))

    async def flaky_start(*arguments, **options):
        tries.append(None)
        if len(tries) <= failures:
            raise SandboxError("Out of process ids.")
        return await real_start(*arguments, **options)

    monkeypatch.setattr(backend, "start", flaky_start)
    step = await (await client.reset()).call("bash", command="true")
    assert len(tries) == 3
    assert (step.metadata.status, step.reward) == (("running", 0) if starts else ("error", None))


async def test_resets_are_refused_until_a_sandbox_starts_again(connect, monkeypatch):
    client = await connect()
    monkeypatch.setattr(sandboxes, "PAUSES_BEFORE_RETRIES_S", (0, 0))

    async def no_start(*arguments, **options):
        raise SandboxError("Out of process ids.")

    with monkeypatch.context() as short_host:
        short_host.setattr(client.manager.backend, "start", no_start)
        await (await client.reset()).call("bash", command="true")
        with pytest.raises(StartError, match="Out of process ids"):
            await client.another().reset()
    await client.another().reset()
    await client.another().reset()
    assert client.manager.stats()["sandboxes"] == 1


async def test_files_survive_parking_and_a_fork_though_no_sandbox_had_started(connect):
    client = await (await connect(park_s=0.05)).reset(task_id="sum-3")
    await client.call("count")
    assert client.manager.stats()["sandboxes"] == 0
    await client.parked()
    fork = await client.another().reset(snapshot=await client.session.snapshot())
    for each in (client, fork):
        assert await each.text("bash", command="echo more >> notes.txt; cat *") == "first\nmore\n"


async def test_a_lease_that_expires_on_disk_is_counted_once(connect):
    client = await (await connect(park_s=0.05, lease_s=1)).reset(resume_key="k")
    client.disconnect()
    await eventually(lambda: client.manager.stats()["episodes"] == 0)
    await eventually(lambda: client.manager.stats()["ended"]["abandoned"])
    with pytest.raises(ExpiredError):
        await client.another().reset(resume_key="k")
    assert client.manager.stats()["ended"]["abandoned"] == 1


async def test_the_key_of_an_ended_episode_is_forgotten_after_its_time(connect):
    ended = await (await connect(key_s=0.01)).reset(resume_key="ended")
    running = await ended.another().reset(resume_key="running")
    await ended.call("submit")
    await asyncio.sleep(0.02)
    await ended.manager.sweep()
    kept = [os.readlink(key) for key in ended.manager.data.glob("keys/*/*")]
    assert kept == [running.start.metadata.trajectory_id]
