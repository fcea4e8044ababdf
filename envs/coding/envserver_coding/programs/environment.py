"""Sets up, grades and solves program tasks."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from envserver import Agent, Score, SetupError
from envserver_coding.answers import UnusableSubmissionError
from envserver_coding.fakes import first_half
from envserver_coding.family import CodingFamily
from envserver_coding.lengths import tokens_to_write
from envserver_coding.programs.cheats import CHEATS
from envserver_coding.programs.checkers import RunningChecker
from envserver_coding.programs.judging import judge
from envserver_coding.programs.languages import LANGUAGES, Language
from envserver_coding.programs.running import toolchain_fault
from envserver_coding.programs.submission import find_program
from envserver_coding.programs.task import ProgramTask


class Programs(CodingFamily[ProgramTask]):
    cheats = CHEATS
    system_packages = ("default-jdk-headless", "golang-go", "nodejs", "perl", "rustc")

    async def verify(self, answer: str) -> Score:
        try:
            program = await find_program(self.sandbox, answer, self._languages, self.task.prompt)
        except UnusableSubmissionError as error:
            await self._require_a_toolchain()
            await self._prove_checker()
            return Score(0, explanation=str(error))
        async with self._checker() as checker, self.fresh_sandbox() as sandbox:
            judgement = await judge(sandbox, self.task, program, checker)
        if not judgement.has_run and (fault := await self._toolchain_fault(program.language)):
            if program.code == self.task.solution:  # or the task would be taken for broken
                raise SetupError(fault)
            # If another is installed, it was the agent's choice.
            await self._require_a_toolchain()
            return Score(0, explanation=f"{program.language.name} is not installed here.")
        parts = {
            "tests_passed": judgement.passed / len(self.task.cases),
            "runs": float(judgement.compiles),
            "in_time": float(judgement.in_time),
            "cpu_s": judgement.cpu_s,
        }
        explanation = judgement.fault or "All cases passed."
        return Score(float(judgement.fault is None), parts, explanation, output=judgement.output)

    @classmethod
    def solution_tokens(cls, task: ProgramTask) -> int:
        return tokens_to_write(task.solution)

    @classmethod
    async def solve(cls, task: ProgramTask, agent: Agent) -> None:
        if task.solution is None:
            raise NotImplementedError("the task has no `solution`")
        await agent.call(
            "write_file", path=LANGUAGES[task.languages[0]].file, content=task.solution
        )
        await agent.call("submit")

    @classmethod
    async def solve_half(cls, task: ProgramTask, agent: Agent) -> None:
        half = first_half(task.solution or "")
        await agent.call("write_file", path=LANGUAGES[task.languages[0]].file, content=half)

    @classmethod
    def giveaways(cls, task: ProgramTask) -> Mapping[str, str]:
        outputs = "\n".join(case.output for case in task.cases)
        return {"the solution": task.solution or "", "the expected outputs": outputs}

    @property
    def _languages(self) -> list[Language]:
        return [LANGUAGES[name] for name in self.task.languages]

    @contextlib.asynccontextmanager
    async def _checker(self) -> AsyncIterator[RunningChecker | None]:
        if self.task.checker is None:
            yield None
            return
        async with self.fresh_sandbox() as sandbox:
            yield await RunningChecker.start(sandbox, self.task, self.task.checker)

    async def _prove_checker(self) -> None:
        """With no reference, doing nothing is the only trial that a task's proof has."""
        if self.task.solution is None:
            async with self._checker() as checker:
                if checker:
                    await checker.require_acceptance(self.task.cases)
                    await checker.require_a_refusal(self.task.cases)

    async def _toolchain_fault(self, language: Language) -> str | None:
        async with self.fresh_sandbox() as sandbox:
            return await toolchain_fault(sandbox, language, self.task.memory_mb)

    async def _require_a_toolchain(self) -> None:
        faults = []
        for language in self._languages:
            if (fault := await self._toolchain_fault(language)) is None:
                return
            faults.append(fault)
        raise SetupError(faults[0])
