"""Sets up, grades and solves function tasks."""

from collections.abc import Mapping

from envserver import Agent, Score
from envserver_coding.answers import UnusableSubmissionError, answer_or_file
from envserver_coding.fakes import first_half
from envserver_coding.family import CodingFamily
from envserver_coding.functions.cheats import CHEATS
from envserver_coding.functions.checker import grade
from envserver_coding.functions.one_process.cheats import CHEATS as ONE_PROCESS_CHEATS
from envserver_coding.functions.one_process.cheats import WEAKNESSES
from envserver_coding.functions.one_process.choosing import needs_one_process
from envserver_coding.functions.one_process.grading import grade_in_one_process
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask
from envserver_coding.lengths import tokens_to_write
from envserver_coding.reading.functions import functions_in, is_module


class Functions(CodingFamily[FunctionTask]):
    cheats = {**CHEATS, **ONE_PROCESS_CHEATS}  # noqa: RUF012
    weaknesses = WEAKNESSES

    async def verify(self, answer: str) -> Score:
        """The submission earns 1 if it passes all of the task's hidden tests, and 0 otherwise."""
        try:
            submission = await answer_or_file(self.sandbox, SOLUTION_FILE, answer, self._code_in)
        except UnusableSubmissionError as error:
            return Score(0, explanation=str(error))
        if await needs_one_process(self.task, self.fresh_call, self.fresh_sandbox):
            return await grade_in_one_process(self.task, submission, self.fresh_sandbox)
        return await grade(self.task, submission, self.fresh_call)

    @classmethod
    def solution_tokens(cls, task: FunctionTask) -> int:
        return tokens_to_write(task.solution)

    @classmethod
    async def solve(cls, task: FunctionTask, agent: Agent) -> None:
        if task.solution is None:
            raise NotImplementedError("the task has no `solution`")
        await agent.call("write_file", path=SOLUTION_FILE, content=task.solution)
        await agent.call("submit")

    @classmethod
    async def solve_half(cls, task: FunctionTask, agent: Agent) -> None:
        starter = task.files.get(SOLUTION_FILE, "")
        half = first_half(task.solution or "", given=starter)
        await agent.call("write_file", path=SOLUTION_FILE, content=half)

    @classmethod
    def giveaways(cls, task: FunctionTask) -> Mapping[str, str]:
        return {"the tests": task.tests, "the solution": task.solution or ""}

    def _code_in(self, answer: str, written: str) -> str | None:
        task = self.task
        starter = task.files.get(SOLUTION_FILE, "")
        if written == starter:
            written = ""
        code = functions_in(answer, task.entry_points, written, starter, task.prompt)
        if code is None and not is_module(written):
            return functions_in(written, task.entry_points, "", starter, task.prompt)
        return code
