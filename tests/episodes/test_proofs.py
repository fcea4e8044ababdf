"""A task from `--tasks` is proven at its first reset."""

import asyncio
import json
import time
from typing import ClassVar

import pytest

from envserver import Environment, GradingError, Score, SetupError, Task, tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.host import load
from envserver.episodes.proving import findings
from envserver.episodes.proving.findings import broken_tasks
from envserver.episodes.provisioning.graders import Graders
from envserver.episodes.rewards import RewardSettings
from envserver.rollout.replaying import replay
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset
from tests.episodes.restarting import Host
from tests.rollout.stand_in_model import StandInModel, completion
from tests.sessions import SessionPlayer
from tests.waiting import eventually

SECRET = "the-reference"
ROWS = [
    {"id": "sound", "reference": "right"},
    {"id": "wrong", "reference": SECRET},
    {"id": "free", "reference": "right", "idling": 1},
    {"id": "free-and-unsolved", "idling": 1},
    {"id": "unsolved"},
    {"id": "partial", "reference": "right", "idling": 0.25},
    {"id": "open", "reference": "half", "par": 0.5, "idling": 0.25},
    {"id": "open-and-free", "reference": "half", "par": 0.5, "idling": 0.5},
    {"id": "slow", "reference": "slow"},
]


class Riddle(Task):
    reference: str | None
    idling: float


class Riddles(Environment[Riddle]):
    graded: ClassVar[list[str]]
    """Every answer. An agent's begin with `my`."""
    troubles: ClassVar[list[Exception | Score]]
    """What becomes of the proofs' next verdicts."""
    may_solve: ClassVar[asyncio.Event]

    @classmethod
    def tasks(cls, query):
        def parse(row):
            return Riddle(
                id=row.id,
                prompt="Guess.",
                reference=row.text("reference") if "reference" in row else None,
                idling=row.number("idling") if "idling" in row else 0,
                reference_reward=row.number("par") if "par" in row else 1,
            )

        return query.source.load(parse)

    @tool
    async def note(self, text: str) -> str:
        """Write it down."""
        await self.sandbox.write_file("note", text)
        return "Noted."

    async def verify(self, answer):
        self.graded.append(answer)
        if self.troubles and not answer.startswith("my"):
            if isinstance(trouble := self.troubles.pop(0), Exception):
                raise trouble
            return trouble
        if answer == "slow":
            async with self.fresh_sandbox() as sandbox:
                await sandbox.run("sleep 100", timeout_s=0.05)
        rewards = {"right": 1, "half": 0.5, "": self.task.idling}
        return Score(rewards.get(answer.removeprefix("my "), 0), explanation=f"It was {answer}.")

    @classmethod
    async def solve(cls, task, agent):
        if task.reference is None:
            raise NotImplementedError
        await agent.call("note", text=SECRET)
        await cls.may_solve.wait()
        await agent.call("submit", answer=task.reference)


class PaidRiddles(Riddles):
    def earned(self):
        return 0.5


@pytest.fixture
def riddles(tmp_path, monkeypatch):
    """The host counts as idle, whatever else runs on it."""
    monkeypatch.setattr(load, "idle_s", lambda: 2 * time.monotonic())
    monkeypatch.setattr(load, "_throttled", list)
    Riddles.graded, Riddles.troubles, Riddles.may_solve = [], [], asyncio.Event()
    Riddles.may_solve.set()

    def riddles(rows=ROWS, definition=Riddles, **choice):
        (file := tmp_path / "riddles.json").write_text(json.dumps(rows))
        return LoadedEnvironment("riddles", definition, TaskChoice(str(file), **choice))

    return riddles


async def begin(host, task_id=None, **arguments):
    return await SessionPlayer(host.sessions).reset(task_id=task_id, **arguments)


async def ending(host, task_id, answer="my right"):
    return await (await begin(host, task_id)).call("submit", answer=answer)


def outcome(reply):
    return reply.reward, reply.metadata.broken_task


def trials():
    return [answer for answer in Riddles.graded if not answer.startswith("my")]


BROKEN, UNPROVEN, PAID = (None, True), (None, False), (1, False)


async def test_a_failing_reference_or_a_success_by_idling_breaks_a_task(host, riddles):
    await host.start(loaded := riddles(ROWS[:-1]), max_episodes=1)
    replies = {row["id"]: await ending(host, row["id"]) for row in ROWS[:-1]}
    broken = {"wrong", "free", "free-and-unsolved", "open-and-free"}
    for task_id, reply in replies.items():
        assert outcome(reply) == (BROKEN if task_id in broken else PAID), task_id
    assert outcome(await ending(host, "wrong", "my guess")) == BROKEN
    assert replies["wrong"].metadata.reason == (
        "The task 'wrong' is broken. Its reference solution earns 0, not 1."
    )
    assert broken_tasks(host.data, loaded).keys() == broken
    assert SECRET in broken_tasks(host.data, loaded)["wrong"]

    stats, totals = host.manager.stats(), host.manager.services.counters.totals()
    assert (stats["broken_tasks"], totals["broken_task_episodes"]) == (4, 5)
    assert sum(stats["ended"].values()) == len(host.manager.journal.files()) == 9
    kept = [*host.manager.journal.files(), *host.data.glob("blobs/*/*")]
    assert not any(SECRET in file.read_text() for file in kept)


async def test_a_task_is_proven_once_for_all_episodes_workers_and_starts(host, riddles):
    await host.start(riddles())
    await (neighbour := Host(host.data)).start(riddles())
    try:
        Riddles.may_solve.clear()
        players = [await begin(each, "sound") for each in (host, host, neighbour)]
        verdicts = asyncio.gather(*(each.call("submit", answer="my right") for each in players))
        await eventually(lambda: host.manager.live_episode(id_of(players[0])).awaits_grade)
        assert not Riddles.graded
        Riddles.may_solve.set()
        assert list(map(outcome, await verdicts)) == [PAID] * 3
        assert outcome(await ending(neighbour, "wrong")) == BROKEN
    finally:
        await neighbour.stop()
    await host.restart(riddles())
    assert [outcome(await ending(host, each)) for each in ("sound", "wrong")] == [PAID, BROKEN]
    assert trials() == ["right", "", SECRET, SECRET]


def id_of(player):
    return player.start.metadata.trajectory_id


async def test_a_finding_holds_only_while_what_decided_it_is_the_same(host, riddles, monkeypatch):
    def is_known():
        loaded = host.sessions.loaded
        return host.manager.proofs.is_broken(loaded, loaded.catalog.with_id("wrong"))

    await host.start(riddles())
    await ending(host, "wrong")
    for file in host.data.glob("proofs/*/broken-*"):
        file.write_text('{"torn' + file.read_text() + "\0\0")
    await host.restart(riddles(), max_episodes=3)
    assert is_known()
    await host.restart(riddles(), memory_mb=512)
    assert not is_known()
    await host.restart(riddles(definition=type("Later", (Riddles,), {"version": "2"})))
    assert not is_known()
    await host.restart(mended := riddles([{"id": "wrong", "reference": "right"}]))
    assert (is_known(), broken_tasks(host.data, mended)) == (False, {})
    assert outcome(await ending(host, "wrong")) == PAID
    await host.restart(riddles())
    assert is_known()
    next_week = time.time() + findings.KEPT_S
    monkeypatch.setattr(findings.time, "time", lambda: next_week)
    assert not is_known()


async def test_a_reset_that_names_no_task_passes_over_the_broken(host, riddles):
    await host.start(riddles(ROWS[:2]))
    assert (await begin(host, seed=1)).start.observation.task_id == "wrong"
    await ending(host, "wrong")
    assert (await begin(host, seed=1)).start.observation.task_id == "sound"


@pytest.mark.parametrize("failure", [SetupError("It is down."), ConnectionError(), KeyError()])
async def test_a_failure_of_the_host_proves_nothing(host, riddles, failure):
    await host.start(loaded := riddles())
    Riddles.troubles = [failure] * 4
    reply = await ending(host, "sound", "my guess")
    assert outcome(reply) == UNPROVEN
    assert "could not be proven" in reply.metadata.reason
    assert broken_tasks(host.data, loaded) == {}
    Riddles.troubles = [failure] * 3
    assert outcome(await ending(host, "sound")) == PAID


async def test_a_task_that_could_not_be_graded_is_tried_again_when_it_is_named(host, riddles):
    await host.start(loaded := riddles())
    Riddles.troubles = [GradingError("The tests cannot start.")] * 2
    assert outcome(await ending(host, "sound")) == BROKEN
    assert "The tests cannot start." in broken_tasks(host.data, loaded)["sound"]
    assert outcome(await ending(host, "sound")) == PAID
    assert broken_tasks(host.data, loaded) == {}


@pytest.mark.parametrize(("idle_cpus", "expected"), [(0, UNPROVEN), (2, BROKEN)])
async def test_a_timeout_counts_only_on_a_host_with_time_to_spare(
    host, riddles, monkeypatch, idle_cpus, expected
):
    monkeypatch.setattr(load, "idle_s", lambda: idle_cpus * time.monotonic())
    await host.start(loaded := riddles())
    assert outcome(await ending(host, "slow")) == expected
    assert bool(broken_tasks(host.data, loaded)) == (expected == BROKEN)


async def test_idling_that_a_busy_host_cuts_short_proves_nothing(host, riddles, monkeypatch):
    monkeypatch.setattr(load, "idle_s", lambda: 0)
    await host.start(riddles())
    late = "The tests ran past the time limit."
    Riddles.troubles = [Score(0, explanation=late)] * 4
    assert outcome(await ending(host, "free-and-unsolved")) == UNPROVEN
    Riddles.troubles = [Score(1), GradingError(late), GradingError(late)] * 2
    assert outcome(await ending(host, "sound")) == UNPROVEN


async def test_a_timeout_is_tried_again_once_other_verifiers_have_ended(host, riddles):
    await host.start(riddles())
    Riddles.troubles = [Score(0, explanation="It ran past the time limit.")]
    graders = host.manager.services.graders
    async with graders.turn():
        player = await begin(host, "sound")
        await eventually(graders._alone.locked)
        assert trials() == ["right"]
    assert outcome(await player.call("submit", answer="my right")) == PAID
    assert trials() == ["right", "right", ""]


async def test_no_verifier_starts_beside_one_that_runs_alone():
    graders, order = Graders(2), []

    async def verify():
        async with graders.turn():
            order.append("other")

    async with graders.alone():
        other = asyncio.create_task(verify())
        await asyncio.sleep(0.01)
        order.append("alone")
    await other
    assert order == ["alone", "other"]


async def test_a_broken_task_pays_no_step_reward_and_no_proof_asks_the_judge(host, riddles):
    with StandInModel(lambda request: completion({"content": "SCORE: 10"})) as model:
        judge = {"url": model.url, "model": "m", "rubric": "Good?"}
        await host.start(riddles(definition=PaidRiddles), rewards=RewardSettings(judge=judge))
        rewards = []
        for task_id in ("wrong", "sound"):
            player = await begin(host, task_id)
            rewards.append((await player.call("note", text="Hm.")).reward)
            rewards.append((await player.call("submit", answer="my right")).reward)
        model.shutdown()
    assert rewards == [0, None, 0.5, 0.5]
    assert len(model.requests) == 1


async def test_a_proof_is_cancelled_at_a_stop_and_taken_up_by_a_resume_or_a_fork(host, riddles):
    await host.start(riddles())
    Riddles.may_solve.clear()
    player = await begin(host, "wrong", resume_key="k")
    snapshot = await host.manager.live_episode(id_of(player)).snapshot(60)
    await eventually(lambda: list(host.data.glob("episodes/proof-*")))
    await host.stop()
    assert [*host.data.glob("episodes/proof-*"), *host.data.glob("proofs/*/*")] == []

    await host.start(riddles())
    players = [await begin(host, "wrong", resume_key="k"), await begin(host, snapshot=snapshot)]
    Riddles.may_solve.set()
    assert id_of(players[0]) == id_of(player)
    for each in players:
        assert outcome(await each.call("submit", answer="my right")) == BROKEN


async def test_what_needs_no_proof(host, riddles, tmp_path):
    await host.start(loaded := riddles())
    checked = await play(host.manager, loaded, Reset(task_id="free"), Riddles.solve)
    original = host.manager.journal.read(checked.trajectory_id)
    assert (checked.reward, (await replay(host.manager, loaded, original)).same) == (1, True)
    Riddles.graded.clear()

    version = loaded.catalog.version_of(loaded.catalog.with_id("wrong"))
    loaded.choice.write_list(tmp_path / "sound.json", {"wrong": version})
    listed = LoadedEnvironment("riddles", Riddles, TaskChoice(str(tmp_path / "sound.json")))
    for trusted in (listed, riddles(trusted=True)):
        await host.restart(trusted)
        assert outcome(await ending(host, "wrong")) == PAID
    assert trials() == []
    assert not TaskChoice("builtin:terminal").needs_proof


async def test_a_client_cannot_skip_the_proof_with_a_label(host, riddles):
    await host.start(riddles())
    player = await begin(host, "free", labels={"check": "x", "replay_of": "y"})
    assert outcome(await player.call("submit")) == BROKEN
