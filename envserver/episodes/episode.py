"""One episode, from its first step to its ending."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import SUBMIT
from envserver.episodes.calls import (
    call_tool,
    failed,
    read_arguments,
    shorten,
    with_parsed_arguments,
)
from envserver.episodes.errors import OutOfTurnError
from envserver.episodes.grading import Unscored, grade, report_of
from envserver.episodes.journal import EpisodeLog, JournalError
from envserver.episodes.journal.records import End, Intent, Note, Result, Start
from envserver.episodes.resources import Resources
from envserver.episodes.stage import Stage
from envserver.protocol.replies import (
    ErrorType,
    Metadata,
    Reply,
    ResetObservation,
    Status,
    StepObservation,
)
from envserver.protocol.requests import Annotation, CallTool
from envserver.protocol.results import AnyResult
from envserver.protocol.text import encodable
from envserver.sandbox import SandboxBrokenError, SandboxError
from envserver.sandbox.limits import KIB

SUBMITTED = AnyResult(text="Submitted.")

logger = logging.getLogger(__name__)


class Episode:
    """Its methods may be called concurrently, and take their turns. It ends exactly once."""

    def __init__(
        self,
        loaded: LoadedEnvironment,
        start: Start,
        log: EpisodeLog,
        stage: Stage,
        resources: Resources,
        on_end: Callable[["Episode", Stage], None],
    ) -> None:
        self.start = start
        self.end: End | None = None
        self.steps = 0
        self._tools = loaded.tools
        self._log = log
        self._stage: Stage | None = stage
        self._resources = resources
        self._limits = resources.limits
        self._on_end = on_end
        self._turn = asyncio.Lock()
        self.ending_delivered = False
        self._due_ending: End | None = None
        """How the episode must end as soon as it can."""
        self._interruptible: asyncio.Timeout | None = None
        self._alarm = asyncio.get_running_loop().call_later(self._limits.episode_s, self._time_up)

    @property
    def status(self) -> Status:
        return self.end.status if self.end else "running"

    def metadata(self) -> Metadata:
        return Metadata(
            trajectory_id=self.start.trajectory_id,
            status=self.status,
            score=self.end.score if self.end else None,
            reason=self.end.reason if self.end else None,
            cpu_s=self.end.cpu_s if self.end else None,
        )

    def opening(self) -> Reply:
        observation = ResetObservation(prompt=self.start.prompt, task_id=self.start.task_id)
        return Reply(observation=observation, metadata=self.metadata())

    async def step(self, action: CallTool) -> Reply:
        """Raises OutOfTurnError once a reply has said `done`."""
        async with self._turn:
            if self.ending_delivered:
                raise OutOfTurnError(f"The episode has ended ({self.status}). Reset to play again.")
            observation = None
            if self._stage is not None and self._due_ending is None:
                async with self._ending_on_failure():
                    observation = await self._act(self._stage, with_parsed_arguments(action))
            await self._end_if_due()
            return self._reply(observation or self._interruption(action))

    async def finish(self) -> Reply:
        """Grade the episode as it stands, with no action. Asked again, it gives the same ending."""
        async with self._turn:
            self._due_ending = self._due_ending or End(status="submitted")
            await self._end_if_due()
            return self._reply(StepObservation(tool_name=SUBMIT, result=SUBMITTED))

    async def abandon(self, reason: str) -> None:
        """End without a score, unless it has ended. A running tool or verifier is interrupted."""
        self._due_ending = End(status="abandoned", reason=reason)
        self._interrupt()
        await self._end_in_turn()

    def annotate(self, annotation: Annotation) -> None:
        self._log.append(Note(**annotation.model_dump(include=set(Annotation.model_fields))))

    async def _act(self, stage: Stage, action: CallTool) -> StepObservation:
        self.steps += 1
        started = time.monotonic()
        intent = Intent(step=self.steps, tool_name=action.tool_name, arguments=action.arguments)
        self._log.append(intent)

        observation = await self._observe(stage, action)
        shorten(observation, self._limits.text_kb * KIB)
        seconds = time.monotonic() - started
        files, files_complete = await stage.changed_files()
        self._log.append(
            Result(
                step=self.steps,
                observation=observation,
                seconds=seconds,
                commands=stage.take_commands(),
                files=files,
                files_complete=files_complete,
                state=stage.saved_state(),
            )
        )
        if self.steps >= self._limits.steps and self._due_ending is None:
            reason = f"The limit of {self._limits.steps} steps was reached (steps)."
            self._due_ending = End(status="truncated", reason=reason)
        return observation

    async def _observe(self, stage: Stage, action: CallTool) -> StepObservation:
        arguments = read_arguments(action, self._tools)
        if isinstance(arguments, StepObservation):
            return arguments
        if action.tool_name == SUBMIT:
            self._due_ending = End(status="submitted", answer=arguments["answer"])
            return StepObservation(tool_name=SUBMIT, result=SUBMITTED)
        tool = self._tools[action.tool_name]
        try:
            async with self._until_interrupted():
                return await call_tool(stage.environment, tool, action, arguments)
        except TimeoutError:
            return self._interruption(action)
        except SandboxBrokenError as error:
            self._due_ending = self._due_ending or End(status="truncated", reason=str(error))
            return failed(action, "execution_error", str(error))

    def _interruption(self, action: CallTool) -> StepObservation:
        ending = self.end or self._due_ending
        assert ending is not None
        error_type: ErrorType = "timeout" if ending.status == "truncated" else "transport_error"
        # The reason for an error is for the trainer. It may name paths on the host.
        reason = "The server failed." if ending.status == "error" else ending.reason
        return failed(action, error_type, f"The episode ended before this call did. {reason}")

    def _time_up(self) -> None:
        if self._due_ending is None:
            reason = f"The time limit of {self._limits.episode_s:g} s was reached (episode_s)."
            self._due_ending = End(status="truncated", reason=reason)
            self._interrupt()
            self._resources.background.start(self._end_in_turn())

    def _interrupt(self) -> None:
        if self._interruptible is not None and not self._interruptible.expired():
            self._interruptible.reschedule(0)

    async def _end_in_turn(self) -> None:
        async with self._turn:
            await self._end_if_due()

    async def _end_if_due(self) -> None:
        stage = self._stage
        if stage is None or self._due_ending is None:
            return
        async with self._ending_on_failure():
            ending = None
            if self._due_ending.status != "abandoned":
                with contextlib.suppress(TimeoutError):
                    async with self._until_interrupted():
                        ending = await self._graded(stage, self._due_ending)
            self._close(ending or self._due_ending)

    @contextlib.asynccontextmanager
    async def _until_interrupted(self) -> AsyncIterator[None]:
        """Raises TimeoutError after `_interrupt`."""
        try:
            async with asyncio.timeout(None) as self._interruptible:
                yield
        finally:
            self._interruptible = None

    async def _graded(self, stage: Stage, ending: End) -> End:
        submitted_files = await stage.stop_agent()
        async with self._resources.graders.turn():
            started = time.monotonic()
            verdict = await grade(stage.environment, ending.answer, self._limits.grading_s)
        status, reason, score = ending.status, ending.reason, None
        if isinstance(verdict, Unscored):
            status, reason = "error", encodable(verdict.reason)
        else:
            score = report_of(verdict)
        return End(
            status=status,
            reason=reason,
            score=score,
            grader_output=self._resources.journal.blobs.keep(encodable(verdict.output).encode()),
            grading_seconds=time.monotonic() - started,
            cpu_s=stage.cpu_s,
            answer=ending.answer,
            submitted_files=submitted_files,
        )

    @contextlib.asynccontextmanager
    async def _ending_on_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            self._close(End(status="abandoned", reason="The step was cancelled."))
            raise
        except (SandboxError, JournalError) as error:
            self._close(End(status="error", reason=encodable(str(error))))
        except Exception as error:
            logger.exception("Episode %s failed.", self.start.trajectory_id)
            self._close(
                End(status="error", reason=f"The server failed with {type(error).__name__}.")
            )

    def _close(self, ending: End) -> None:
        stage, self._stage = self._stage, None
        if stage is None:
            return
        self._alarm.cancel()
        self.end = ending
        try:
            self._log.append(ending)
        except JournalError as error:
            # A reward with no record behind it could never be accounted for.
            self.end = End(status="error", reason=str(error))
        if self.end.status == "error":
            logger.warning("Episode %s is unscored. %s", self.start.trajectory_id, self.end.reason)
        self._on_end(self, stage)

    def _reply(self, observation: StepObservation) -> Reply:
        if self.end is None:
            return Reply(observation=observation, metadata=self.metadata())
        self.ending_delivered = True
        reward = self.end.score.reward if self.end.score else None
        return Reply(observation=observation, reward=reward, done=True, metadata=self.metadata())
