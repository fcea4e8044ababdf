import itertools

import pytest

from envserver import Environment, Score
from envserver.environment.loading import LoadedEnvironment
from envserver.protocol.requests import Reset
from envserver.rollout.soundness import check_task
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


async def test_a_sound_task_passes_with_a_cheat_that_fails(start_runtime):
    guarded = LoadedEnvironment("guarded", type("Guarded", (Sums,), {"cheats": Leaky.cheats}))
    runtime = await start_runtime(guarded)
    assert await check_task(runtime, guarded, Reset(task_id="sum-3")) is None
    assert runtime.stats()["ended"]["submitted"] == 5


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        (WrongReference, "The reference solution earns 0, not 1. Wrong."),
        (MistakenReference, "A call failed: There is no tool 'shell'"),
        (NoReference, "There is no reference solution"),
        (Flaky, "played again, earns 0"),
        (Generous, "Doing nothing earns 1, not 0"),
        (Brittle, "A nonsense answer ends unscored"),
        (Leaky, "The cheat 'read the answer' earns 1"),
    ],
)
async def test_an_unsound_task_is_rejected_with_the_reason(start_runtime, definition, reason):
    runtime = await start_runtime(SUMS)
    loaded = LoadedEnvironment("unsound", definition)
    assert reason in (await check_task(runtime, loaded, Reset(task_id="sum-3"))).reason
    await nothing_left(runtime)
