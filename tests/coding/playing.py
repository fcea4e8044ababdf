"""Plays function tasks that a test makes up."""

from dataclasses import dataclass

from envserver.environment.loading import LoadedEnvironment
from envserver.protocol.requests import Reset
from envserver.rollout.scripted import play
from envserver.rollout.soundness import check_tasks
from envserver_coding import Coding, FunctionTask


def task_of(tests="assert f(1) == 2", *, starter="", entry_points=("f",), **fields):
    return FunctionTask(
        id="sample",
        prompt="Write f.",
        files={"solution.py": starter},
        entry_points=entry_points,
        tests=tests,
        **fields,
    )


def serving(*tasks, environment=Coding):
    class Sample(environment):
        @classmethod
        def tasks(cls, query):
            return tasks

    return LoadedEnvironment("coding", Sample)


@dataclass
class Player:
    runtime: object

    async def play(self, task, script, environment=Coding):
        loaded = serving(task, environment=environment)
        return await play(self.runtime, loaded, Reset(task_id=task.id), script)

    async def submit(self, task, answer):
        async def script(task, agent):
            await agent.call("submit", answer=answer)

        return await self.play(task, script)

    async def rejections(self, *tasks):
        """Why `check` rejects each task that it does, by id."""
        resets = [Reset(task_id=task.id) for task in tasks]
        report = await check_tasks(self.runtime, serving(*tasks), resets, lambda: None)
        return {rejection.task_id: rejection.reason for rejection in report.rejected}
