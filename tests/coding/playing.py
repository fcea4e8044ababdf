"""Plays coding tasks that a test makes up."""

import json
from dataclasses import dataclass

from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_coding import Coding
from envserver_coding.functions.task import FunctionTask
from envserver_protocol.requests import Reset


def task_of(tests="assert f(1) == 2", *, starter="", entry_points=("f",), **fields):
    return FunctionTask(
        id="sample",
        prompt="Write f.",
        files={"solution.py": starter},
        entry_points=entry_points,
        tests=tests,
        **fields,
    )


def tasks_in(source, **options):
    loaded = load_environment("coding", TaskChoice(str(source), **options))
    return list(loaded.catalog.across_splits().values())


def task_from(folder, row):
    (folder / "row.json").write_text(json.dumps(row))
    return tasks_in(folder / "row.json")[0]


def serving(*tasks, environment=Coding):
    class Sample(environment):
        @classmethod
        def tasks(cls, query):
            return tasks

    return LoadedEnvironment("coding", Sample)


@dataclass
class Player:
    manager: object

    async def play(self, task, script, environment=Coding):
        loaded = serving(task, environment=environment)
        return await play(self.manager, loaded, Reset(task_id=task.id), script)

    async def submit(self, task, answer):
        async def script(task, agent):
            await agent.call("submit", answer=answer)

        return await self.play(task, script)

    async def solve(self, task):
        return await self.play(task, serving(task).class_for(task).solve)

    async def bash(self, task, *commands):
        """Submits after each command."""

        async def script(task, agent):
            self.said = []
            for command in commands:
                self.said.append((await agent.call("bash", command=command)).text)
                self.said.append((await agent.call("submit")).text)

        return await self.play(task, script)

    async def proof_of(self, folder, task):
        """The ending that a proof gives the episodes of a task from `task_from`, if any."""
        loaded = load_environment("coding", TaskChoice(str(folder / "row.json")))
        episode = await self.manager.open_episode(loaded, Reset(task_id=task.id))
        return await episode.proof.objection()

    def end_of(self, outcome):
        return self.manager.journal.read(outcome.trajectory_id).end

    async def audit(self, task):
        resets = [Reset(task_id=task.id)]
        return (await check_tasks(self.manager, serving(task), resets, repeats=1)).audits[0]

    async def rejections(self, *tasks):
        """Why `check` rejects each task that it does, by id."""
        resets = [Reset(task_id=task.id) for task in tasks]
        report = await check_tasks(self.manager, serving(*tasks), resets, lambda: None)
        return {rejection.task_id: rejection.reason for rejection in report.rejected}
