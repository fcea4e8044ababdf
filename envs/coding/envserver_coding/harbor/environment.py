"""Sets up, grades and solves terminal tasks."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

from envserver import Agent, GradingError, Score, SetupError
from envserver_coding.fakes import first_half
from envserver_coding.family import CodingFamily
from envserver_coding.harbor.autoloaded import autoloaded_in
from envserver_coding.harbor.cheats import CHEATS, WEAKNESSES
from envserver_coding.harbor.files import FolderError, entries_in
from envserver_coding.harbor.preparing import prepare_step, prepare_task
from envserver_coding.harbor.rewards import Rewards, joined, may_go_on
from envserver_coding.harbor.solving import solve_step
from envserver_coding.harbor.task import TerminalTask
from envserver_coding.harbor.verifying import Verification, require_verifiers_that_can_run
from envserver_coding.lengths import TOKENS_TO_EXPLORE

OUTPUT_OF_A_STEP = 4096


class Progress(BaseModel):
    results: list[Rewards] = []
    """Of the steps that have been graded."""
    output: str = ""
    notes: list[str] = []
    has_stopped: bool = False
    stowaways: list[str] = []
    """The autoloaded files that came with the task. Journals keep them under this name."""


class TerminalTasks(CodingFamily[TerminalTask]):
    cheats = CHEATS
    weaknesses = WEAKNESSES
    system_packages = ("curl", "file", "jq", "less", "unzip", "vim", "xz-utils")
    state: Progress

    async def setup(self) -> None:
        await require_verifiers_that_can_run(self)
        try:
            problem = await prepare_task(self.sandbox, self.task)
        except FolderError as error:
            problem = f"Its folder has changed: {error}."
        if problem:
            raise SetupError(f"The task could not be set up. {problem}")
        self.state = Progress(stowaways=await autoloaded_in(self.sandbox))

    def has_next_step(self) -> bool:
        return not self.state.has_stopped and len(self.state.results) + 1 < len(self.task.steps)

    async def next_step(self, answer: str) -> str | None:
        state = self.state
        done, coming = self.task.steps[len(state.results) :][:2]
        try:
            await self._grade_step(kept=OUTPUT_OF_A_STEP)
        except GradingError:  # `verify` tries once more, and keeps the output if that fails too
            return None
        if may_go_on(done, state.results[-1]):
            before = await autoloaded_in(self.sandbox)
            problem = await prepare_step(self.sandbox, self.task, coming)
            state.stowaways += [
                path for path in await autoloaded_in(self.sandbox) if path not in before
            ]
        else:
            problem = f"The step {done.name} earned too little to go on."
        if problem:
            state.has_stopped = True
            state.notes.append(problem)
        return None if problem else coming.instruction

    async def verify(self, answer: str) -> Score:
        if not self.state.has_stopped:
            await self._grade_step()
        reward, parts = joined(self.task, self.state.results)
        explanation = " ".join([f"The task's tests give {reward:g}.", *self.state.notes])
        return Score(reward, parts, explanation, _integrity_of(self.task), self.state.output)

    @classmethod
    def solution_tokens(cls, task: TerminalTask) -> int:
        scripts = [step.solution / "solve.sh" for step in task.steps if step.solution]
        size = sum(script.stat().st_size for script in scripts if script.is_file())
        return TOKENS_TO_EXPLORE + size // 2

    @classmethod
    async def solve(cls, task: TerminalTask, agent: Agent) -> None:
        for step in task.steps:
            await solve_step(task, step, agent)
            await agent.call("submit")

    @classmethod
    async def solve_half(cls, task: TerminalTask, agent: Agent) -> None:
        await solve_step(task, task.steps[0], agent, first_half if len(task.steps) == 1 else None)

    @classmethod
    def giveaways(cls, task: TerminalTask) -> Mapping[str, str]:
        folders = [place for step in task.steps for place in (step.solution, *step.verifier.tests)]
        return {
            f"{folder.relative_to(task.folder)}/{entry.path}": entry.content.decode(
                errors="replace"
            )
            for folder in dict.fromkeys(filter(None, folders))
            for entry in entries_in(task.folder, [folder])
            if entry.content
        }

    async def _grade_step(self, kept: int | None = None) -> None:
        state = self.state
        step = self.task.steps[len(state.results)]
        verdict = await Verification(self, step, state.stowaways).verdict()
        state.results.append(verdict.rewards)
        state.notes += filter(None, [verdict.problem])
        state.output += (
            f"--- {step.name} ---\n{verdict.output[-kept:] if kept else verdict.output}\n"
        )


def _integrity_of(task: TerminalTask) -> Literal["isolated", "in_process", "shared"]:
    if any(step.verifier.mode != "separate" for step in task.steps):
        return "shared"
    return "in_process" if task.in_process else "isolated"
