"""An episode that never needs a sandbox starts none."""

import pytest

from envserver import Environment, Score, Task, tool
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment
from envserver.rollout.scripted import play
from envserver_protocol.requests import Reset

SLOW = ("docker", "gvisor", "microvm", "vm")
BACKENDS = ["namespace", "process", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]


class Quiz(Environment[Task]):
    @classmethod
    def tasks(cls, query):
        return [Task(id="quiz", prompt="Say yes.")]

    @tool
    async def ponder(self) -> str:
        """Needs nothing."""
        return "Hm."

    @tool
    async def look(self) -> str:
        """Needs the sandbox, and says whether it is as it was said to be beforehand."""
        expected = f"{self.sandbox.workdir} {self.sandbox.shell}"
        seen = await self.sandbox.run('echo -n "$PWD ${0##*/}"; ls -A')
        return f"{seen.text == expected}"

    async def verify(self, answer):
        return Score(answer == "yes")

    @classmethod
    async def solve(cls, task, agent):
        await agent.call("ponder")
        await agent.say("yes")


@pytest.mark.parametrize("backend", BACKENDS)
async def test_none_starts_until_one_is_needed(
    start_manager, provide, images, monkeypatch, backend
):
    loaded, starts = LoadedEnvironment("quiz", Quiz), []
    with provide(backend):
        manager = await start_manager(loaded, backend=backend, images=images)
        start = manager.backend.start
        monkeypatch.setattr(manager.backend, "start", lambda r: starts.append(r) or start(r))

        # The check also parks, wakes and forks an episode.
        report = await check_tasks(manager, loaded, [Reset(task_id="quiz")])
        await manager.services.sandboxes.tidy()
        assert (report.valid, starts, manager.services.sandboxes.warm) == (1, [], 0)

        async def look(task, agent):
            assert (await agent.call("look")).text == "True"
            await agent.say("yes")

        assert (await play(manager, loaded, Reset(), look)).reward == 1
        assert len(starts) == 1
