"""Sets up, grades and solves kernel tasks."""

from collections.abc import Mapping
from functools import partial

from envserver import Agent, Score
from envserver_coding.answers import UnusableSubmissionError, answer_or_file
from envserver_coding.fakes import first_half
from envserver_coding.family import CodingFamily
from envserver_coding.kernels.cheats import CHEATS
from envserver_coding.kernels.measuring import measure
from envserver_coding.kernels.reading import kernel_in
from envserver_coding.kernels.task import KernelTask
from envserver_coding.lengths import tokens_to_write


class Kernels(CodingFamily[KernelTask]):
    cheats = CHEATS

    async def verify(self, answer: str) -> Score:
        task = self.task
        try:
            code = await answer_or_file(self.sandbox, task.file, answer, partial(kernel_in, task))
        except UnusableSubmissionError as error:
            return Score(0, explanation=str(error))
        async with self.fresh_sandbox() as sandbox:
            return await measure(sandbox, task, code, self.seed)

    @classmethod
    def solution_tokens(cls, task: KernelTask) -> int:
        return tokens_to_write(task.reference) + tokens_to_write(task.solution or task.reference)

    @classmethod
    async def solve(cls, task: KernelTask, agent: Agent) -> None:
        if task.solution is None and task.language != "c":
            raise NotImplementedError("the task has no `solution`")
        await agent.call("write_file", path=task.file, content=task.solution or task.reference)
        await agent.call("submit")

    @classmethod
    async def solve_half(cls, task: KernelTask, agent: Agent) -> None:
        half = first_half(task.solution or task.reference)
        await agent.call("write_file", path=task.file, content=half)

    @classmethod
    def giveaways(cls, task: KernelTask) -> Mapping[str, str]:
        return {"the reference": task.reference, "the solution": task.solution or ""}
