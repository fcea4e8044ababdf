"""Runs one step's tests, and tells a verifier that the agent broke from one that never works."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from envserver import Environment, GradingError, Sandbox, SandboxBrokenError, SetupError
from envserver.toolkit import run_within
from envserver_coding.archives import UnpackError
from envserver_coding.harbor.artifacts import carry
from envserver_coding.harbor.autoloaded import drop_autoloaded
from envserver_coding.harbor.files import FolderError, entries_as_they_are, entries_in
from envserver_coding.harbor.places import Places, places_in
from envserver_coding.harbor.preparing import redo_steps
from envserver_coding.harbor.rewards import NoRewardError, Rewards, read_rewards
from envserver_coding.harbor.settings import Artifact
from envserver_coding.harbor.task import Step, TerminalTask
from envserver_coding.read_only import GET_WRITABLE_IMAGES, has_read_only_image

ALWAYS_CARRIED = Artifact(source="/logs/artifacts")


@dataclass(frozen=True)
class Verdict:
    rewards: Rewards
    output: str
    problem: str = ""
    """Why there are no rewards."""


async def require_verifiers_that_can_run(environment: Environment[TerminalTask]) -> None:
    """On a read-only image, so that no episode is played that could not be graded."""
    task = environment.task
    others = [step.verifier for step in task.steps if step.verifier.sandbox.image != task.image]
    if not others or not await has_read_only_image(environment.sandbox):
        return
    for verifier in others:
        if verifier.mode != "separate":
            raise SetupError(
                "Images are read-only here, so tests on the agent's files must run as the agent's "
                f"user. {GET_WRITABLE_IMAGES}"
            )
        async with environment.fresh_sandbox(verifier.sandbox):  # fails if it needs root
            pass


class Verification:
    def __init__(
        self, environment: Environment[TerminalTask], step: Step, known: list[str]
    ) -> None:
        """`known` has the autoloaded files that came with the task."""
        self._environment = environment
        self._task = environment.task
        self._step = step
        self._verifier = step.verifier
        self._known = known

    async def verdict(self) -> Verdict:
        """Raises GradingError."""
        try:
            async with self._with_the_work_in(self._environment.sandbox) as places:
                return await self._run_tests(places)
        except (NoRewardError, UnpackError, SandboxBrokenError) as error:
            await self._require_a_reward_without_the_agent()
            return Verdict({}, getattr(error, "output", ""), str(error))
        except FolderError as error:
            raise GradingError(f"The task's folder has changed: {error}.") from error

    async def _require_a_reward_without_the_agent(self) -> None:
        """With the reference's work if there is one, since tests may count on some being done."""
        task, verifier = self._task, self._verifier
        like = task if verifier.mode == "separate" else verifier.sandbox
        try:
            async with self._environment.fresh_sandbox(like) as sandbox:
                await redo_steps(sandbox, task, self._step)
                async with self._with_the_work_in(sandbox) as places:
                    await self._run_tests(places)
        except (NoRewardError, UnpackError, SandboxBrokenError, FolderError) as error:
            reason = f"{error} The same happens without the agent's work."
            raise GradingError(reason, getattr(error, "output", "")) from error

    @contextlib.asynccontextmanager
    async def _with_the_work_in(self, worked_in: Sandbox) -> AsyncIterator[Places]:
        """Gives the sandbox for the tests."""
        verifier, fresh_sandbox = self._verifier, self._environment.fresh_sandbox
        for each in verifier.collect:
            await run_within(worked_in, f"exec >&2\n{each.command}", each.timeout_sec)
        source = await places_in(worked_in, self._task)
        if verifier.mode == "separate":
            async with fresh_sandbox(verifier.sandbox) as sandbox:
                yield await self._carry_over(source, await places_in(sandbox, self._task))
        elif verifier.mode == "fork" and worked_in is self._environment.sandbox:
            async with fresh_sandbox(verifier.sandbox, fork=True) as sandbox:
                yield await places_in(sandbox, self._task)
        else:
            try:
                yield source
            finally:
                with contextlib.suppress(UnpackError):  # a later step must not find the tests
                    await source.empty("/tests", "/logs/verifier")

    async def _carry_over(self, source: Places, places: Places) -> Places:
        if self._task.uploaded and self._verifier.tests:
            await places.put(entries_as_they_are(self._task.folder, self._task.uploaded), ".")
        for artifact in (ALWAYS_CARRIED, *self._verifier.artifacts):
            await carry(artifact, source, places)
        return places

    async def _run_tests(self, places: Places) -> Verdict:
        verifier, sandbox = self._verifier, places.sandbox
        await places.empty("/logs/verifier", *(["/tests"] if verifier.tests else []))
        await places.make("/logs/verifier", "/logs/artifacts")
        if verifier.tests:
            await places.put(entries_in(self._task.folder, verifier.tests), "/tests")
            asked = "\n".join(step.instruction for step in self._task.steps)
            await drop_autoloaded(sandbox, self._known, asked)
        script = 'chmod +x "$0" 2>/dev/null; "$0" >&2'
        run = await run_within(
            sandbox,
            [sandbox.shell, "-c", script, places.of("/tests/test.sh")],
            verifier.timeout_s,
            env=verifier.sandbox.variables,
        )
        if sandbox is not self._environment.sandbox:
            await sandbox.kill_all()
        try:
            if run.timed_out:
                raise NoRewardError(
                    f"The tests ran past the time limit of {verifier.timeout_s:g} s."
                )
            return Verdict(await read_rewards(places), run.stderr_tail)
        except NoRewardError as error:
            error.output = run.stderr_tail
            raise
