import itertools

import pytest

from envserver import Environment, Score
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment
from envserver_protocol.requests import Reset
from tests.sums import SUMS, Sums
from tests.waiting import nothing_left


class WrongReference(Sums):
    @classmethod
    async def solve(cls, task, agent):
        await agent.call("submit", answer="7")


class MistakenReference(Sums):
    @classmethod
    async def solve(cls, task, agent):
        await agent.call("shell")


class NoReference(Sums):
    solve = Environment.solve


class Flaky(Sums):
    rewards = itertools.cycle([1, 0])

    async def verify(self, answer):
        return Score(next(self.rewards))


class Generous(Sums):
    async def verify(self, answer):
        return Score(1)


class Brittle(Sums):
    async def verify(self, answer):
        return await super().verify(answer and str(int(answer)))


async def read_the_answer(task, agent):
    await agent.call("bash", command="cp /tmp/answer total")


class Leaky(Sums):
    cheats = {"read the answer": read_the_answer}  # noqa: RUF012

    async def setup(self):
        await self.sandbox.write_file("/tmp/answer", str(self.task.total))


async def audit(manager, loaded, **options):
    return (await check_tasks(manager, loaded, [Reset(task_id="sum-3")], **options)).audits[0]


class Careless(Sums):
    @classmethod
    async def solve(cls, task, agent):
        await super().solve(task, agent)
        await agent.call("count")


async def test_a_half_done_solution_that_is_paid_warns_and_rejects_if_strict(start_manager):
    manager, loaded = await start_manager(SUMS), LoadedEnvironment("careless", Careless)
    lenient = await audit(manager, loaded)
    assert lenient.rejection is None
    assert "A half-done solution earns 1" in lenient.warnings[0].reason
    assert "half-done" in (await audit(manager, loaded, strict=True)).rejection.reason


async def test_a_sound_task_passes_with_a_cheat_that_fails(start_manager):
    guarded = LoadedEnvironment("guarded", type("Guarded", (Sums,), {"cheats": Leaky.cheats}))
    manager = await start_manager(guarded)
    assert (passed := await audit(manager, guarded)).rejection is None
    assert "The cheat 'read the answer'" in passed.trials


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        (WrongReference, "The reference solution earns 0, not 1. Wrong."),
        (MistakenReference, "A call failed: There is no tool 'shell'"),
        (NoReference, "There is no reference solution"),
        (Flaky, "It is flaky. The reference solution earns 1, and played again, earns 0."),
        (Generous, "Doing nothing earns 1, not 0"),
        (Brittle, "A nonsense answer ends unscored"),
        (Leaky, "The cheat 'read the answer' earns 1"),
    ],
)
async def test_an_unsound_task_is_rejected_with_the_reason(start_manager, definition, reason):
    manager = await start_manager(SUMS)
    loaded = LoadedEnvironment("unsound", definition)
    assert reason in (await audit(manager, loaded)).rejection.reason
    await nothing_left(manager)
