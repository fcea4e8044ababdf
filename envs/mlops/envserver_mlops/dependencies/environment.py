"""Sets up, grades and solves dependency repair."""

from collections.abc import Collection, Mapping

from envserver import Agent, Sandbox, Score, SetupError, TaskQuery
from envserver.toolkit import StandardTools, run_within
from envserver_mlops.dependencies.cheats import CHEATS
from envserver_mlops.dependencies.project import INSTALL, REQUIREMENTS, Project, input_of
from envserver_mlops.dependencies.submission import RefusedError, submitted_files
from envserver_mlops.dependencies.task import DependencyTask, Fault, all_tasks

LIMIT_S = 20
PIP_CRASHED = 2


class Dependencies(StandardTools[DependencyTask]):
    """Repair a project's dependencies with pip, so that a fresh install of it works."""

    cheats = CHEATS

    @classmethod
    def tasks(cls, query: TaskQuery) -> list[DependencyTask]:
        return all_tasks()

    async def setup(self) -> None:
        project = Project(self.task, self.seed)
        await _lay_out(self.sandbox, project, project.editable_files())

    async def verify(self, answer: str) -> Score:
        try:
            submitted = await submitted_files(self.sandbox)
        except RefusedError as error:
            return Score(0, {"installs": 0, "runs": 0}, str(error))
        project = Project(self.task, self.seed)
        async with self.fresh_sandbox() as sandbox:
            await _lay_out(sandbox, project, submitted)
            return await _install_and_run(sandbox, project)

    @classmethod
    def solution_tokens(cls, task: DependencyTask) -> int:
        """For finding the faults too, which a reference knows."""
        return 8192

    @classmethod
    async def solve(cls, task: DependencyTask, agent: Agent) -> None:
        await repair(task, agent, task.faults)

    @classmethod
    async def solve_half(cls, task: DependencyTask, agent: Agent) -> None:
        await repair(task, agent, task.faults[:-1])


async def repair(task: DependencyTask, agent: Agent, faults: Collection[Fault]) -> None:
    for path, content in Project(task, agent.seed).editable_files(faults).items():
        await agent.call("write_file", path=path, content=content)


async def _lay_out(sandbox: Sandbox, project: Project, editable: Mapping[str, str]) -> None:
    for path, content in {**project.fixed_files(), **editable}.items():
        await sandbox.write_file(path, content)


async def _install_and_run(sandbox: Sandbox, project: Project) -> Score:
    install = await run_within(sandbox, INSTALL, LIMIT_S)
    if install.result.exit_code or install.timed_out:
        if install.result.exit_code == PIP_CRASHED:
            await _require_working_pip(sandbox, project)
        why = "pip cannot install the requirements."
        return Score(0, {"installs": 0, "runs": 0}, why, output=install.stderr_tail)
    stdin = input_of(project.hidden).encode()
    run = await run_within(sandbox, "python run.py", LIMIT_S, stdin=stdin)
    if run.result.exit_code or run.timed_out:
        why = "The project installs, but fails when it is run."
        return Score(0, {"installs": 1, "runs": 0}, why, output=run.stderr_tail)
    if run.output != project.output_for(project.hidden).encode():
        return Score(0, {"installs": 1, "runs": 1}, "The project runs, but its results are wrong.")
    return Score(1, {"installs": 1, "runs": 1}, "A fresh install works.")


async def _require_working_pip(sandbox: Sandbox, project: Project) -> None:
    """Tells requirements that crash pip from a machine on which it cannot work."""
    await sandbox.write_file(REQUIREMENTS, project.releases[0].pin)
    trial = await run_within(sandbox, INSTALL, LIMIT_S)
    if trial.result.exit_code:
        raise SetupError(f"pip does not work in this sandbox: {trial.stderr_tail[-200:]}")
