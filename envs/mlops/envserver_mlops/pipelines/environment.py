"""Sets up, grades and solves pipeline diagnosis."""

import shlex
from collections.abc import Collection, Mapping

from envserver import Agent, Sandbox, Score, TaskQuery
from envserver.toolkit import StandardTools, run_within
from envserver_mlops.pipelines.cheats import CHEATS
from envserver_mlops.pipelines.faults import GIVEAWAYS, BrokenPipeline
from envserver_mlops.pipelines.scoring import score_of
from envserver_mlops.pipelines.tables import Table
from envserver_mlops.pipelines.task import LIMIT_S, Fault, PipelineTask, all_tasks
from envserver_mlops.pipelines.world import CODE

INPUT, OUTPUT = "hidden-rows.csv", "hidden-predictions.txt"
MOST_PRINTED_BYTES, MOST_OUTPUT_BYTES = 4 * 1024 * 1024, 64 * 1024


class Pipelines(StandardTools[PipelineTask]):
    """Find out why a NumPy training pipeline fails in production, and repair it."""

    cheats = CHEATS

    @classmethod
    def tasks(cls, query: TaskQuery) -> list[PipelineTask]:
        return all_tasks()

    async def setup(self) -> None:
        for path, content in BrokenPipeline(self.task, self.seed).world.files().items():
            await self.sandbox.write_file(path, content)

    async def verify(self, answer: str) -> Score:
        hidden = BrokenPipeline(self.task, self.seed).world.hidden
        async with self.fresh_sandbox(fork=True) as sandbox:
            return await _grade(sandbox, hidden)

    @classmethod
    def solution_tokens(cls, task: PipelineTask) -> int:
        """For finding the faults too, which a reference knows."""
        return 8192

    @classmethod
    async def solve(cls, task: PipelineTask, agent: Agent) -> None:
        await repair(task, agent, task.faults)

    @classmethod
    async def solve_half(cls, task: PipelineTask, agent: Agent) -> None:
        await repair(task, agent, task.faults[: len(task.faults) // 2])

    @classmethod
    def giveaways(cls, task: PipelineTask) -> Mapping[str, str]:
        return GIVEAWAYS


async def repair(task: PipelineTask, agent: Agent, faults: Collection[Fault]) -> None:
    for path, content in BrokenPipeline(task, agent.seed).changes_for(faults).items():
        if content is None:
            await agent.call("bash", command=f"rm {shlex.quote(path)}")
        else:
            await agent.call("write_file", path=path, content=content)


async def _grade(sandbox: Sandbox, hidden: Table) -> Score:
    await sandbox.write_file(INPUT, hidden.features_csv())
    command = f"python {CODE} {INPUT} {OUTPUT}"
    run = await run_within(sandbox, command, LIMIT_S, max_bytes=MOST_PRINTED_BYTES)
    if run.timed_out:
        return Score(0, explanation=f"The pipeline ran past the time limit of {LIMIT_S} s.")
    if run.output_exceeded:
        return Score(0, explanation="The pipeline printed far too much.")
    if code := run.result.exit_code:
        return Score(
            0, explanation=f"The pipeline ended with exit code {code}.", output=run.stderr_tail
        )
    try:
        output = await sandbox.read_file(OUTPUT, max_bytes=MOST_OUTPUT_BYTES)
    except OSError as error:
        return Score(0, explanation=f"The predictions cannot be read: {error.strerror}.")
    return score_of(output, hidden.labels)
