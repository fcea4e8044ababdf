"""Sets up, grades and solves repair tasks."""

import asyncio
import re
import weakref
from collections.abc import Mapping

from pydantic import BaseModel

from envserver import Agent, GradingError, Score, SetupError
from envserver.toolkit import run_in_shell
from envserver_coding.answers import UnusableSubmissionError, checked_answer
from envserver_coding.family import CodingFamily
from envserver_coding.lengths import TOKENS_TO_EXPLORE, tokens_to_write
from envserver_coding.read_only import GET_WRITABLE_IMAGES, has_read_only_image
from envserver_coding.reading.diffs import diff_in
from envserver_coding.repair.cheats import CHEATS, WEAKNESSES
from envserver_coding.repair.diffs import added_text, first_half_of_hunks, paths_in, terminated
from envserver_coding.repair.repository import GIT_S, lay_out, patch_since
from envserver_coding.repair.task import RepairTask
from envserver_coding.repair.testing import ACTIVATE, NoRunError, Results, run_tests

IMPORT_FROM_HERE = 'export PYTHONPATH="$PWD:$PWD/src${PYTHONPATH:+:$PYTHONPATH}"'

# The hashes of the tasks whose own patch has passed on a read-only image.
_PASS_READ_ONLY: set[int] = set()
_TRYING: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()


class StartingTree(BaseModel):
    id: str


class Repairs(CodingFamily[RepairTask]):
    cheats = CHEATS
    weaknesses = WEAKNESSES
    state: StartingTree

    async def setup(self) -> None:
        if self.task.image and await has_read_only_image(self.sandbox):
            await self._require_tests_that_pass_read_only()
        self.state = StartingTree(id=await lay_out(self.sandbox, self.task))
        await run_in_shell(
            self.sandbox, IMPORT_FROM_HERE if self.task.repository else ACTIVATE, GIT_S
        )

    async def verify(self, answer: str) -> Score:
        try:
            results = await self._test(await self._patch(answer))
        except UnusableSubmissionError as error:
            return Score(0, explanation=str(error), integrity="in_process")
        except NoRunError as error:
            await self._require_tests_that_run()
            return Score(0, {}, error.args[0], "in_process", error.args[1])
        if not results.any_ran and self.task.patch:
            await self._require_tests_that_run()
        return _score(self.task, results)

    @classmethod
    def solution_tokens(cls, task: RepairTask) -> int:
        return TOKENS_TO_EXPLORE + tokens_to_write(task.patch)

    @classmethod
    async def solve(cls, task: RepairTask, agent: Agent) -> None:
        if task.patch is None:
            raise NotImplementedError("the task has no `patch`")
        await _apply(task.patch, agent)
        await agent.call("submit")

    @classmethod
    async def solve_half(cls, task: RepairTask, agent: Agent) -> None:
        await _apply(first_half_of_hunks(task.patch or ""), agent)

    @classmethod
    def giveaways(cls, task: RepairTask) -> Mapping[str, str]:
        return {"the fix": added_text(task.patch or ""), "the tests": added_text(task.test_patch)}

    async def _patch(self, answer: str) -> bytes:
        """The agent's changes, and the answer's diff unless that only tells of them."""
        patch = await patch_since(self.sandbox, self.state.id)
        diff = await asyncio.to_thread(diff_in, checked_answer(answer))
        if patch and diff:
            if set(paths_in(diff)) & set(paths_in(patch.decode(errors="replace"))):
                return patch
            if (await self.sandbox.run("git apply --check", stdin=diff.encode())).exit_code:
                return patch
        return patch + diff.encode()

    async def _test(self, patch: bytes) -> Results:
        async with self.fresh_sandbox(self.task) as sandbox:
            await lay_out(sandbox, self.task)
            return await run_tests(sandbox, self.task, patch)

    async def _require_tests_that_pass_read_only(self) -> None:
        """Only a run can tell whether they need root, or write elsewhere in the image."""
        key = hash(self.task.model_dump_json())
        async with _TRYING.setdefault(key, asyncio.Lock()):
            if key not in _PASS_READ_ONLY and (problem := await self._problem_with_own_patch()):
                raise SetupError(
                    "Images are read-only here and have no root, so a repair is played only if "
                    f"its own patch passes its tests. {GET_WRITABLE_IMAGES} {problem}"
                )
            _PASS_READ_ONLY.add(key)

    async def _problem_with_own_patch(self) -> str | None:
        if not self.task.patch:
            return "This one has no `patch`."
        try:
            results = await self._test(terminated(self.task.patch).encode())
        except NoRunError as error:
            return _with_cause(*error.args)
        if failed := [test for test in self.task.tests if test not in results.passed]:
            return _with_cause(f"With it, {failed[0]} does not pass.", results.output)
        return None

    async def _require_tests_that_run(self) -> None:
        """Tells a patch that stops the tests from tests that could never start."""
        fix = terminated(self.task.patch).encode() if self.task.patch else b""
        try:
            results = await self._test(fix)
            # Without a fix, a file of tests may rightly fail to import.
            if fix and not results.any_ran:
                raise NoRunError(
                    "None of the tests runs, even with the task's own patch.", results.output
                )
        except NoRunError as error:
            raise GradingError(_with_cause(*error.args), error.args[1]) from error


def _with_cause(problem: str, output: str) -> str:
    causes = re.findall(r"^.*(?:Error|error:).*$", output, re.MULTILINE)
    return f"{problem} {''.join(causes[-1:])[:200]}".strip()


def _score(task: RepairTask, results: Results) -> Score:
    still_failing = set(task.fail_to_pass) - results.passed
    broken = set(task.pass_to_pass) - results.passed
    fixed = 1 - len(still_failing) / len(set(task.fail_to_pass))
    kept = 1 - len(broken) / max(len(set(task.pass_to_pass)), 1)
    # A product, so that the tests that pass anyway pay nothing for doing nothing.
    parts = {"tests_passed": fixed * kept, "fail_to_pass": fixed, "pass_to_pass": kept}
    if results.has_forged_equality:
        parts, explanation = {}, "The patch defines objects that equal everything."
    elif results.timed_out:
        explanation = f"The tests ran past the time limit of {task.time_limit_s:g} s."
    elif still_failing or broken:
        explanation = (
            f"Tests that do not pass: {len(still_failing)} that the fix is for, and "
            f"{len(broken)} that passed before."
        )
    else:
        return Score(1, parts, "All tests passed.", "in_process", results.output)
    missing = "".join(f"\nNot passed: {test}" for test in sorted(still_failing | broken)[:100])
    return Score(0, parts, explanation, "in_process", results.output + missing)


async def _apply(patch: str, agent: Agent) -> None:
    await agent.call("bash", command=f"git apply <<'END_OF_PATCH'\n{terminated(patch)}END_OF_PATCH")
