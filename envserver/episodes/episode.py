"""One episode, from its first step to its ending."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import SUBMIT
from envserver.episodes.blame import failure
from envserver.episodes.errors import (
    CapacityError,
    OutOfTurnError,
    StoreError,
    UnavailableError,
)
from envserver.episodes.execution.calls import (
    SUBMITTED,
    Work,
    add_notice,
    call_tool,
    call_work,
    failed,
    in_own_names,
    read_arguments,
    shorten,
    tools_in,
    with_parsed_arguments,
)
from envserver.episodes.execution.history import (
    StepHistory,
    cut_off,
    metadata_of,
    reply_of,
    reward_of,
)
from envserver.episodes.execution.interruption import Interruption
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.losses import ending_after_loss, notice_of
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.execution.stopwatch import Stopwatch
from envserver.episodes.grading.verifying import ending_on_filled_disk, graded
from envserver.episodes.host.faults import INTERRUPTED, LOST_PROCESSES
from envserver.episodes.rewards import RewardTracker
from envserver.episodes.services import Services
from envserver.journal import EpisodeLog, JournalError, Trajectory
from envserver.journal.errors import DamagedJournalError, UnknownTrajectoryError
from envserver.journal.records import End, Intent, Note, Origin, Record
from envserver.lake.errors import DamagedFileError
from envserver.protocol.replies import (
    Metadata,
    PastStep,
    Reply,
    ResetObservation,
    Status,
    StepObservation,
)
from envserver.protocol.requests import Annotation, CallTool
from envserver.protocol.text import encodable
from envserver.replication.writer import ReplicaWriter
from envserver.sandbox import SandboxBrokenError
from envserver.sandbox.limits import KIB
from envserver.toolkit.answers import final_answer

STOPPING = "The server is stopping. The episode is kept: resume it once the server is back."


class Episode:
    """Its methods may be called concurrently, and take their turns. It ends exactly once."""

    def __init__(
        self,
        loaded: LoadedEnvironment,
        trajectory: Trajectory,
        log: EpisodeLog,
        runner: EpisodeRunner | None,
        services: Services,
        on_end: Callable[["Episode"], None],
    ) -> None:
        """Goes on from `trajectory`. One that has ended needs no runner."""
        self.start = trajectory.start
        self.end = trajectory.end
        self.steps = len(trajectory.steps)
        self.runner = runner
        self.ending_delivered = False
        self.resumable = False
        self.holder: object = None
        """The session that may play it."""
        self.keeps_outputs = True
        """Whether the journal gets its commands' whole output, or only the size."""
        self.when_ended: Callable[[], None] = lambda: None
        self.last_used = time.monotonic()
        self.writer: ReplicaWriter | None = None
        """In a fleet with a store, for an episode that can be resumed."""
        self._lost_steps = trajectory.lost_steps
        self._untold_loss = trajectory.untold_loss
        self._tools = tools_in(self.start, loaded)
        self._log = log
        self._services = services
        self._limits = runner.limits if runner else services.limits
        self._rewards = RewardTracker(services.rewards, services.journal, trajectory)
        self._on_end = on_end
        self._turn = asyncio.Lock()
        self._interruption = Interruption()
        self.is_released = False
        self._history_of_steps = StepHistory(services.journal, self.start.trajectory_id)
        self._due_ending = self._ending_after(trajectory.steps[-1].intent) if self.steps else None
        """How the episode must end as soon as it can."""
        self._was_ending = self._due_ending is not None
        """Whether the agent had played its last step before this server took it up."""
        last = trajectory.steps[-1].result if self.steps else None
        self._was_interrupted = last is not None and last.interrupted
        self.clock = Stopwatch(
            self._limits.episode_s, trajectory.checkpoint.elapsed_s, self._time_up
        )

    @property
    def status(self) -> Status:
        return self.end.status if self.end else "running"

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    @property
    def awaits_grade(self) -> bool:
        due = self._due_ending
        return self.end is None and due is not None and due.status != "abandoned"

    @property
    def has_jobs(self) -> bool:
        return bool(self.runner and self.runner.live and self.runner.live.processes)

    def metadata(self) -> Metadata:
        return metadata_of(self.start, self.end, self.steps, self._lost_steps)

    async def opening(self) -> Reply:
        """The answer to a reset. After a resume or a fork, it has the history, and any ending."""
        if self.writer and self.start.parent and not self.writer.replica.header.size:
            await self.checkpoint()  # a fork's files cannot be made again by its set-up
        async with self._in_turn():
            await self._rebuild()
            await self._end_if_due()
            history = self._history()
            metadata = self.metadata()
            metadata.tools, metadata.variety = list(self._tools), self.start.variety
            metadata.history = history
            self.ending_delivered = self.end is not None
            return Reply(
                observation=ResetObservation(
                    prompt=self.start.prompt_shown, task_id=self.start.task_id
                ),
                reward=reward_of(self.end) if self.end else 0.0,
                done=self.end is not None,
                metadata=metadata,
            )

    async def step(self, action: CallTool, work: Work | None = None) -> Reply:
        """Raises OutOfTurnError after the end, and StepConflictError for a wrong number.

        `work` takes the place of a tool, for a policy in this process.
        """
        action = with_parsed_arguments(action)
        async with self._in_turn():
            if action.step is not None and action.step != self.steps + 1:
                await self._end_if_due()
                return self._recorded(action, action.step)
            if not self._may_take(action):
                raise OutOfTurnError(f"The episode has ended ({self.status}). Reset to play again.")
            observation = None
            if self.end is None and self._due_ending is None:
                steps_before = self.steps
                async with self._ending_on_failure(lambda: self.steps > steps_before):
                    observation = await self._act(action, work)
            await self._end_if_due()
            return self._reply(observation or cut_off(action, self.end), self._rewards.last_paid)

    async def finish(self) -> Reply:
        """Grade the episode as it stands, with no action. Asked again, it gives the same ending."""
        async with self._in_turn():
            self._due_ending = self._due_ending or End(status="submitted")
            await self._end_if_due()
            return self._reply(StepObservation(tool_name=SUBMIT, result=SUBMITTED))

    async def snapshot(self, lifetime_s: float, most_bytes: int | None = None) -> str:
        async with self._in_turn():
            if self.runner is None or self._due_ending is not None:
                raise OutOfTurnError("The episode has ended, and its files have gone.")
            origin = Origin(trajectory_id=self.start.trajectory_id, steps=self.steps)
            return await self.runner.snapshot(origin, lifetime_s, most_bytes=most_bytes)

    async def checkpoint(self) -> bool:
        """Says whether a fleet's store now has its files."""
        return self.writer is not None and await self.writer.checkpoint(self._paused)

    async def publish(self) -> None:
        """Have a fleet's store catch up."""
        async with self._in_turn():
            pass

    def give_up(self) -> None:
        """Another machine has taken it over, so nothing that happens here counts."""
        runner, self.runner, self.end, self.is_released = self.runner, None, None, True
        self.clock.pause()
        if runner is not None:
            self._services.background.start(runner.clear())

    def annotate(self, annotation: Annotation) -> None:
        self._require_here()
        self._log.amend(Note(**annotation.model_dump(include=set(Annotation.model_fields))))

    async def abandon(self, reason: str | End) -> None:
        """End without a score, unless it has ended. A running tool or verifier is interrupted."""
        ending = End(status="abandoned", reason=reason) if isinstance(reason, str) else reason
        if ending.expired and self.awaits_grade:
            return
        self._due_ending = ending
        self._interruption.strike()
        await self.end_when_free()

    def truncate(self, reason: str) -> None:
        """Interrupt its step and have it graded as it stands, unless it is ending already."""
        if self._due_ending is None:
            self._due_ending = End(status="truncated", reason=reason)
            self._interruption.strike()
            self._services.background.start(self.end_when_free())

    async def park_if_quiet(self) -> None:
        """Give its memory and its place back, unless that would lose anything."""
        async with self._turn:
            self.last_used = time.monotonic()
            if self.runner is not None:
                await self.runner.park_if_nothing_is_lost()

    async def is_quiet(self) -> bool:
        """Whether it would lose nothing by being released."""
        async with self._turn:
            self.last_used = time.monotonic()
            loses_work = await self.runner.would_lose_work() if self.runner else False
            return not (self.has_jobs if loses_work is None else loses_work)

    async def release(self, lease_s: float, patience_s: float) -> None:
        """Leave it on disk for any server to resume. A step is interrupted after `patience_s`."""
        self.is_released = True
        self.clock.pause()
        impatience = asyncio.get_running_loop().call_later(patience_s, self._interruption.strike)
        try:
            async with self._turn:
                impatience.cancel()
                if self.runner is not None:
                    await self.runner.park()
                    self.runner.directory.write_lease(time.time() + lease_s)
            if self.writer is not None and await self.checkpoint():
                await self.writer.set_free(self._paused)
        finally:
            runner, self.runner = self.runner, None
            if runner is not None:
                runner.directory.let_go()

    @contextlib.asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        async with self._turn:
            self._require_here()
            try:
                yield
                if self.writer is not None:
                    await self.writer.publish(has_ended=self.end is not None)
            finally:
                self.last_used = time.monotonic()

    @contextlib.asynccontextmanager
    async def _paused(self) -> AsyncIterator[tuple[EpisodeRunner, int] | None]:
        async with self._turn:
            yield (self.runner, self.steps) if self.runner else None

    def _require_here(self) -> None:
        if self.is_released and self.end is None:
            raise UnavailableError(STOPPING)

    async def _rebuild(self) -> None:
        """It can fail, and a resume should say so before the model is asked to go on."""
        if self.runner is not None and self._due_ending is None:
            async with self._ending_on_failure(lambda: False):
                with contextlib.suppress(TimeoutError):
                    async with self._until_interrupted():
                        await (
                            self.runner.wake if self.runner.replays else self.runner.verify_files
                        )()

    def _history(self) -> list[PastStep]:
        try:
            return self._history_of_steps.steps() if self.steps else []
        except (DamagedJournalError, DamagedFileError, UnknownTrajectoryError) as error:
            self._close(failure(error))
            return []

    def _may_take(self, action: CallTool) -> bool:
        """An ending that came between steps goes to the next, and again if its reply was lost."""
        if self.end is None:
            return True
        if self.end.step is not None or self.end.status == "submitted":
            return False
        return action.step is not None or not self.ending_delivered

    def _recorded(self, action: CallTool, number: int) -> Reply:
        past = self._history_of_steps.step_repeated_by(action, number)
        self.ending_delivered |= past.done
        ending = self.end if past.done else None
        metadata = metadata_of(self.start, ending, number, self._lost_steps)
        return reply_of(past.observation, ending, past.reward or 0.0, metadata)

    async def _act(self, action: CallTool, work: Work | None) -> StepObservation | None:
        """None if the episode came to its end before the action could begin."""
        assert self.runner is not None
        try:
            async with self._until_interrupted():
                if not self.runner.has_slot:
                    with self.clock.held():
                        await self.runner.take_slot()
                live = await self.runner.wake()
                await live.before_step()
        except TimeoutError:
            return None
        started = time.monotonic()
        arguments = {} if work else read_arguments(action, self._tools)
        valid = arguments if isinstance(arguments, dict) else {}
        ends = action.tool_name == SUBMIT and not live.environment.has_next_step()
        intent = Intent(
            step=self.steps + 1,
            tool_name=action.tool_name,
            arguments=action.arguments,
            answer=valid.get("answer") if ends else None,
        )
        if self.start.shown is not None:
            own = dict(in_own_names(action, self._tools))
            intent = intent.model_copy(update={**own, "seen": intent.as_written})
        self._record(intent)
        self.steps, self._was_interrupted = intent.step, False
        self._history_of_steps.forget()

        observation = await self._observe(live, action, arguments, work)
        notice = notice_of(self._untold_loss, lost_processes=self.runner.lost_processes)
        shorten(observation, self._limits.text_kb * KIB)
        add_notice(observation, notice)
        seconds = time.monotonic() - started
        result = await live.result_of(intent.step, observation, seconds, self.keeps_outputs)
        result.notice, result.elapsed_s = notice, self.clock.elapsed_s
        if self._due_ending is None:
            self._due_ending = self._ending_after(intent)
        else:
            self._due_ending.step = intent.step
        if self._due_ending is not None or action.tool_name == SUBMIT:
            self._note_untold_losses(live, steps=intent.step - 1)
        self.runner.lost_processes = self.runner.replayed_processes = False
        result.host_fault = live.faults.reason
        self._rewards.count(intent, result)
        if self._due_ending is None:
            self._untold_loss = []
            result.reward = self._rewards.pay(live.environment.earned())
        self._record(result)
        return observation

    def _note_untold_losses(self, live: LiveEnvironment, steps: int) -> None:
        """For work that is about to be judged, after so many steps."""
        assert self.runner is not None
        if self._was_interrupted:
            live.faults.note(INTERRUPTED)
        has_lost = self.runner.lost_processes or self.runner.replayed_processes
        # A fork begins without them, which its agent could count on.
        has_own_steps = steps > (self.start.parent.steps if self.start.parent else 0)
        would_have_ended = self._was_ending and not live.environment.task.services
        if has_lost and has_own_steps and not would_have_ended:
            live.faults.note(LOST_PROCESSES)

    def _record(self, record: Record) -> None:
        try:
            self._log.append(record)
        except JournalError:
            self._services.host_disk.release_reserve()
            self._log.append(record)

    async def _observe(
        self,
        live: LiveEnvironment,
        action: CallTool,
        arguments: dict[str, object] | StepObservation,
        work: Work | None,
    ) -> StepObservation:
        if isinstance(arguments, StepObservation):
            return arguments
        try:
            async with self._until_interrupted():
                if work is not None:
                    return await call_work(live.environment, work, action)
                if action.tool_name == SUBMIT:
                    return await self._submit(live, str(arguments["answer"]))
                return await call_tool(live.environment, self._tools, action, arguments)
        except TimeoutError:
            return cut_off(action, self._due_ending)
        except SandboxBrokenError as error:
            self._due_ending = self._due_ending or End(status="truncated", reason=str(error))
            return failed(action, "execution_error", str(error))

    async def _submit(self, live: LiveEnvironment, answer: str) -> StepObservation:
        result = SUBMITTED.model_copy()
        if live.environment.has_next_step():
            if (prompt := await live.environment.next_step(final_answer(answer))) is None:
                self._due_ending = self._due_ending or End(status="submitted", answer=answer)
            else:
                result.text = encodable(prompt)
        return StepObservation(tool_name=SUBMIT, result=result)

    def _ending_after(self, intent: Intent) -> End | None:
        if intent.answer is not None:
            return End(status="submitted", answer=intent.answer, step=intent.step)
        if intent.step >= self._limits.steps:
            reason = f"The limit of {self._limits.steps} steps was reached (steps)."
            return End(status="truncated", reason=reason, step=intent.step)
        return None

    def _time_up(self) -> None:
        self.truncate(f"The time limit of {self._limits.episode_s:g} s was reached (episode_s).")

    @contextlib.asynccontextmanager
    async def _until_interrupted(self) -> AsyncIterator[None]:
        """It then raises TimeoutError, or UnavailableError if the episode is being released."""
        try:
            async with self._interruption.allowed():
                yield
        except TimeoutError:
            if self.is_released:
                raise UnavailableError(STOPPING) from None
            raise

    async def end_when_free(self) -> None:
        # The ending stays due, and the next request brings it about.
        with contextlib.suppress(CapacityError, UnavailableError, StoreError):
            async with self._in_turn():
                await self._end_if_due()

    async def _end_if_due(self) -> None:
        due = self._due_ending
        if self.runner is None or due is None:
            return
        async with self._ending_on_failure(lambda: due.step is not None):
            ending = None
            if due.status != "abandoned" and self._untold_loss:
                ending = ending_after_loss(self._untold_loss)
            elif due.status != "abandoned":
                with contextlib.suppress(TimeoutError):
                    async with self._until_interrupted():
                        live = await self.runner.wake()
                        self._note_untold_losses(live, self.steps)
                        ending = await graded(live, due, self._rewards, self._services)
            ending = ending or self._due_ending or due
            runner = self.runner
            if runner and runner.faults.agent_filled_disk and self._services.host_disk.is_full:
                await runner.clear()  # or there would be no room to record its score
            self._close(ending.model_copy(update={"step": due.step}))

    @contextlib.asynccontextmanager
    async def _ending_on_failure(self, answers_a_step: Callable[[], bool]) -> AsyncIterator[None]:
        try:
            yield
        except (CapacityError, UnavailableError):
            raise
        except BaseException as error:
            step = self.steps if answers_a_step() else None
            ending = failure(error)
            try:
                if isinstance(error, Exception) and await self._failed_by_own_files(ending):
                    ending = ending_on_filled_disk(self._rewards)
            finally:
                self._close(ending.model_copy(update={"step": step}))
            if not isinstance(error, Exception):
                raise

    async def _failed_by_own_files(self, ending: End) -> bool:
        """If so they are deleted, to make room for its ending."""
        runner = self.runner
        if runner is None or not await runner.faults.check_disk(ending.reason or ""):
            return False
        if runner.faults.agent_filled_disk:
            await runner.clear()
        return runner.faults.agent_filled_disk

    def _close(self, ending: End) -> None:
        runner, self.runner = self.runner, None
        if runner is None:
            return
        self.clock.pause()
        self.end = ending
        self._history_of_steps.forget()
        try:
            self._record(ending)
        except JournalError as error:
            # A reward with no record behind it could never be accounted for.
            self.end = End(status="error", reason=str(error), step=ending.step)
        self._services.background.start(runner.clear())
        self._on_end(self)
        self.when_ended()

    def _reply(self, observation: StepObservation, paid: float = 0.0) -> Reply:
        self.ending_delivered = self.end is not None
        return reply_of(observation, self.end, paid, self.metadata())
