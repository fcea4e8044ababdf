"""One episode, from its first step to its ending. Every change of its state is made here."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from envserver.environment.tools import SUBMIT
from envserver.episodes.blame import unscored_ending
from envserver.episodes.errors import CapacityError, OutOfTurnError, StoreError, UnavailableError
from envserver.episodes.execution.calls import Work, with_parsed_arguments
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.execution.steps import Step, append_record
from envserver.episodes.grading.verifying import Objection, ending_on_filled_disk, graded
from envserver.episodes.history import (
    SUBMITTED,
    StepHistory,
    cut_off,
    metadata_of,
    pending_end_of,
    reply_of,
    reward_of,
)
from envserver.episodes.interruption import CutShortError, Interruption
from envserver.episodes.lifecycle import Lifecycle, State
from envserver.episodes.proving.proofs import Proof
from envserver.episodes.services import Services
from envserver.episodes.stopwatch import Stopwatch
from envserver.journal import EpisodeLog, JournalError, Trajectory
from envserver.journal.errors import DamagedJournalError, UnknownTrajectoryError
from envserver.journal.records import End, Note, Origin
from envserver.lake.errors import DamagedFileError
from envserver.sandbox import Sandbox
from envserver_protocol.replies import (
    Metadata,
    PastStep,
    Reply,
    ResetObservation,
    Status,
    StepObservation,
)
from envserver_protocol.requests import Annotation, CallTool

STOPPING = "The server is stopping. The episode is kept: resume it once the server is back."


class Replica(Protocol):
    """An episode's copy in a fleet's store."""

    def add_key(self, digest: str) -> None: ...

    async def publish(self, *, has_ended: bool = False) -> None:
        """Before each reply. Raises MovedError or StoreError, and then there must be no reply."""

    async def checkpoint(self) -> bool:
        """Says whether the store now has its files."""

    async def checkpoint_new_fork(self) -> None:
        """A fork's files cannot be made again by its set-up."""

    async def hand_over(self) -> None:
        """Any node may then take the episode, though this one lives."""


class Episode:
    """Its methods may be called concurrently, and take their turns. It ends exactly once."""

    def __init__(
        self,
        trajectory: Trajectory,
        log: EpisodeLog,
        lifecycle: Lifecycle,
        runner: EpisodeRunner | None,
        services: Services,
        on_gone: Callable[["Episode"], None],
    ) -> None:
        """Goes on from `trajectory`. One that has ended needs no runner."""
        self.start = trajectory.start
        self.end = trajectory.end
        self.steps = len(trajectory.steps)
        self.runner = runner
        self.replica: Replica | None = None
        self.proof: Proof | None = None
        """Of its task, unless that is trusted or was known to be sound."""
        self.holder: object = None
        """The session that may play it."""
        self.resumable = False
        self.ending_delivered = False
        self.keeps_outputs = True
        """Whether the journal gets its commands' whole output, or only the size."""
        self.when_ended: Callable[[], None] = lambda: None
        self.last_used = time.monotonic()
        limit_s = (runner.spec if runner else services).limits.episode_s
        time_up = f"The time limit of {limit_s:g} s was reached (episode_s)."
        elapsed_s = trajectory.checkpoint.elapsed_s
        self.clock = Stopwatch(limit_s, elapsed_s, lambda: self.truncate(time_up))
        self._lifecycle = lifecycle
        self._pending_end = pending_end_of(trajectory) if runner else None
        """How it must end as soon as it can."""
        self._is_leaving = False
        """Whether it is to be released as soon as it can."""
        self._turn = asyncio.Lock()
        self._interruption = Interruption(self._require_here)
        """It raises UnavailableError if the episode is being released."""
        self._history = StepHistory(services.journal, self.start.trajectory_id)
        self._lost_steps = trajectory.lost_steps
        self._log = log
        self._services = services
        self._on_gone = on_gone
        if runner is not None:
            runner.user.record = lambda reply: append_record(log, reply, services.host_disk)
            runner.user.waiting = self.clock.held

    @property
    def state(self) -> State:
        return self._lifecycle.state

    @property
    def status(self) -> Status:
        return self.end.status if self.end else "running"

    @property
    def has_left(self) -> bool:
        """Whether it is, or soon will be, out of this object's hands."""
        return self._is_leaving or self.state is State.MOVED

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    @property
    def awaits_grade(self) -> bool:
        pending = self._pending_end
        return self.end is None and pending is not None and pending.status != "abandoned"

    @property
    def has_jobs(self) -> bool:
        return bool(self.runner and self.runner.live and self.runner.live.processes)

    @property
    def _objection(self) -> Objection | None:
        return self.proof.final_objection if self.proof else None

    def metadata(self) -> Metadata:
        return metadata_of(self.start, self.end, self.steps, self._lost_steps)

    async def opening(self) -> Reply:
        """The answer to a reset. After a resume or a fork, it has the history, and any ending."""
        if self.replica and self.start.parent:
            await self.replica.checkpoint_new_fork()
        async with self._in_turn():
            await self._prove_restorable()
            await self._end_if_pending()
            history = await self._past_steps()
            metadata = self.metadata()
            metadata.tools = [tool.name for tool in self.start.tools_shown]
            metadata.conversation = self.start.is_conversation
            metadata.variety, metadata.history = self.start.variety, history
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
                await self._end_if_pending()
                return self._recorded_reply(action, action.step)
            if not self._may_take(action):
                raise OutOfTurnError(f"The episode has ended ({self.status}). Reset to play again.")
            answered = None
            if self.end is None and self._pending_end is None:
                steps_before = self.steps
                async with self._ending_on_failure(lambda: self.steps > steps_before):
                    answered = await self._take_step(action, work)
            await self._end_if_pending()
            return self._reply(*answered or (cut_off(action, self.end), 0.0))

    async def finish(self) -> Reply:
        """Grade the episode as it stands, with no action. Asked again, it gives the same ending."""
        async with self._in_turn():
            self._pending_end = self._pending_end or End(status="submitted")
            await self._end_if_pending()
            return self._reply(StepObservation(tool_name=SUBMIT, result=SUBMITTED), 0.0)

    async def snapshot(self, lifetime_s: float, most_bytes: int | None = None) -> str:
        async with self._in_turn():
            runner = self._running()
            if runner.directory.needs_set_up:
                await self._wake()
            origin = Origin(trajectory_id=self.start.trajectory_id, steps=self.steps)
            return await runner.snapshot(origin, lifetime_s, most_bytes=most_bytes)

    async def sandbox(self) -> Sandbox:
        """The agent's, for a caller in this process. What it does there is no step."""
        async with self._in_turn():
            self._running()
            return (await self._wake()).environment.sandbox

    def annotate(self, annotation: Annotation) -> None:
        self._require_here()
        self._log.amend(Note(**annotation.model_dump(include=set(Annotation.model_fields))))

    async def abandon(self, reason: str | End) -> None:
        """End without a score, unless it has ended. A running tool or verifier is interrupted."""
        ending = End(status="abandoned", reason=reason) if isinstance(reason, str) else reason
        if ending.expired and self.awaits_grade:
            return
        self._pending_end = ending
        self._interruption.trigger()
        await self.end_when_free()

    def truncate(self, reason: str) -> None:
        """Interrupt its step and have it graded as it stands, unless it is ending already."""
        if self._pending_end is None:
            self._pending_end = End(status="truncated", reason=reason)
            self._interruption.trigger()
            self._services.background.start(self.end_when_free())

    async def end_when_free(self) -> None:
        # The ending stays pending, and the next request brings it about.
        with contextlib.suppress(CapacityError, UnavailableError, StoreError):
            async with self._in_turn():
                await self._end_if_pending()

    async def is_quiet(self) -> bool:
        """Whether it would lose nothing by being stopped."""
        async with self.paused() as runner:
            self.last_used = time.monotonic()
            loses_work = await runner.would_lose_work() if runner else False
            return not (self.has_jobs if loses_work is None else loses_work)

    async def park(self) -> None:
        """Stop its sandbox and free its slot. The next step restores it."""
        async with self.paused() as runner:
            if runner is not None:
                await self._park(runner, await runner.would_lose_work())

    async def park_if_quiet(self) -> None:
        """Unless that would lose anything, or would cost a replay."""
        async with self.paused() as runner:
            self.last_used = time.monotonic()
            if runner and not runner.replays and await runner.would_lose_work() is False:
                await self._park(runner, loses_work=False)

    async def release(self, lease_s: float, patience_s: float) -> None:
        """Leave it on disk for any server to resume. A step is interrupted after `patience_s`."""
        self._is_leaving = True
        self.clock.pause()
        impatience = asyncio.get_running_loop().call_later(patience_s, self._interruption.trigger)
        try:
            async with self.paused() as runner:
                impatience.cancel()
                if runner is not None:
                    await self._park(runner, await runner.would_lose_work())
                    runner.directory.write_lease(time.time() + lease_s)
            if self.replica is not None:
                await self.replica.hand_over()
        finally:
            if self.runner is not None and self.state is State.PARKED:
                self._leave(State.RELEASED).directory.unlock()

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[EpisodeRunner | None]:
        """Keeps steps from running. Gives None once there are no files here."""
        async with self._turn:
            yield self.runner

    async def publish(self) -> None:
        """Have its replica catch up."""
        async with self._in_turn():
            pass

    def give_up(self) -> None:
        """Another node has taken it over. Call it in its turn."""
        self.end = None
        if self.runner is None:
            self._lifecycle.enter(State.MOVED)
        else:
            self._services.background.start(self._leave(State.MOVED).clear())
        self._on_gone(self)

    async def _wake(self) -> LiveEnvironment:
        """If it raises, as with CapacityError, the episode is parked as before."""
        runner = self.runner
        assert runner is not None
        if self.state is State.PARKED:
            with self._lifecycle.during(State.QUEUED), self.clock.held():
                await runner.take_slot()
                self._lifecycle.enter(State.STARTING)
            try:
                await runner.restore(self._services.journal.read(self.start.trajectory_id))
            except BaseException:
                self._lifecycle.enter(State.PARKED)
                await asyncio.shield(runner.stop())
                raise
            self._lifecycle.enter(State.READY)
        assert runner.live is not None
        return runner.live

    async def _park(self, runner: EpisodeRunner, loses_work: bool | None) -> None:
        if self.state is State.READY:
            try:
                await runner.park(loses_work)
            finally:
                self._lifecycle.enter(State.PARKED)

    async def _take_step(
        self, action: CallTool, work: Work | None
    ) -> tuple[StepObservation, float] | None:
        """With its reward. None if the episode came to its end before the action could begin."""
        try:
            async with self._interruption:
                await self._wait_before_paying()
                await (await self._wake()).before_step()
        except CutShortError:
            return None
        assert self.runner is not None
        with self._lifecycle.during(State.STEPPING):
            step = Step(self.runner, self._log, self.steps + 1, action, work)
            self.steps += 1
            self._history.forget()
            try:
                async with self._interruption:
                    await step.run()
            except CutShortError:
                step.observation = cut_off(action, self._pending_end)
            result = await step.observe(self.keeps_outputs)
            self._pending_end = step.record(result, self._pending_end, self.clock.elapsed_s)
        return step.observation, result.reward

    async def _wait_before_paying(self) -> None:
        """A step reward cannot be taken back, so none is paid until the task is proven."""
        if self.proof and self.runner and self.runner.spec.has_step_rewards:
            with self.clock.held():
                self.runner.rewards.withholds = await self.proof.objection() is not None

    async def _end_if_pending(self) -> None:
        pending, runner = self._pending_end, self.runner
        if runner is None or pending is None:
            return
        async with self._ending_on_failure(lambda: pending.step is not None):
            if pending.status == "abandoned":
                await self._close(pending, pending.step)
            elif runner.losses.steps:
                await self._close(runner.losses.unscored_ending(), pending.step)
            else:
                await self._grade(runner, pending)

    async def _grade(self, runner: EpisodeRunner, pending: End) -> None:
        try:
            async with self._interruption:
                live = await self._wake()
            with self._lifecycle.during(State.GRADING):
                async with self._interruption:
                    runner.note_untold_losses(self.steps)
                    ending = await graded(runner, live, pending, self._objection)
                await self._close(ending, pending.step)
        except CutShortError:  # it has been abandoned
            await self._close(self._pending_end or pending, pending.step)

    @contextlib.asynccontextmanager
    async def _ending_on_failure(self, answers_a_step: Callable[[], bool]) -> AsyncIterator[None]:
        try:
            yield
        except (CapacityError, UnavailableError):
            raise
        except BaseException as error:
            ending, runner = unscored_ending(error), self.runner
            try:
                if runner and isinstance(error, Exception):
                    ending = await ending_on_filled_disk(runner, ending, self._objection) or ending
            finally:
                await self._close(ending, self.steps if answers_a_step() else None)
            if not isinstance(error, Exception):
                raise

    async def _close(self, ending: End, step: int | None) -> None:
        """Every ending passes here. `step` is the one whose reply carries it."""
        if self.runner is None:
            return
        try:
            if self.runner.faults.agent_filled_disk and self._services.host_disk.is_full:
                await self.runner.clear()  # or there would be no room to record its score
        finally:
            self.end = ending.model_copy(update={"step": step})
            self._history.forget()
            try:
                append_record(self._log, self.end, self._services.host_disk)
            except JournalError as error:
                # A reward with no record behind it could never be accounted for.
                self.end = End(status="error", reason=str(error), step=step)
            self._services.background.start(self._leave(State.ENDED).clear())
            self._on_gone(self)
            self.when_ended()

    def _leave(self, state: State) -> EpisodeRunner:
        """Enter a state in which it has no runner, and give the one that it had."""
        runner, self.runner = self.runner, None
        assert runner is not None
        self._lifecycle.enter(state)
        self.clock.pause()
        return runner

    @contextlib.asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        async with self._turn:
            self._require_here()
            try:
                yield
                if self.replica is not None:
                    await self.replica.publish(has_ended=self.end is not None)
            finally:
                self.last_used = time.monotonic()

    def _require_here(self) -> None:
        if self.has_left and self.end is None:
            raise UnavailableError(STOPPING)

    def _running(self) -> EpisodeRunner:
        if self.runner is None or self._pending_end is not None:
            raise OutOfTurnError("The episode has ended, and its files have gone.")
        return self.runner

    async def _prove_restorable(self) -> None:
        """A resume that must fail should say so before the model is asked to go on."""
        if self.runner is not None and self._pending_end is None:
            async with self._ending_on_failure(lambda: False):
                with contextlib.suppress(CutShortError):
                    async with self._interruption:
                        await (self._wake() if self.runner.replays else self.runner.verify_files())

    async def _past_steps(self) -> list[PastStep]:
        try:
            return self._history.steps() if self.steps else []
        except (DamagedJournalError, DamagedFileError, UnknownTrajectoryError) as error:
            await self._close(unscored_ending(error), None)
            return []

    def _may_take(self, action: CallTool) -> bool:
        """An ending that came between steps goes to the next, and again if its reply was lost."""
        if self.end is None:
            return True
        if self.end.step is not None or self.end.status == "submitted":
            return False
        return action.step is not None or not self.ending_delivered

    def _recorded_reply(self, action: CallTool, number: int) -> Reply:
        past = self._history.step_repeated_by(action, number)
        self.ending_delivered |= past.done
        ending = self.end if past.done else None
        metadata = metadata_of(self.start, ending, number, self._lost_steps)
        return reply_of(past.observation, ending, past.reward or 0.0, metadata)

    def _reply(self, observation: StepObservation, paid: float) -> Reply:
        self.ending_delivered = self.end is not None
        return reply_of(observation, self.end, paid, self.metadata())
