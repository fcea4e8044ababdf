"""One step: its intent is journalled, its tool runs, and its result is journalled."""

import time

from envserver.environment.score import share_of
from envserver.environment.tools import SUBMIT
from envserver.episodes.execution.calls import (
    Work,
    add_notice,
    call,
    in_own_names,
    read_arguments,
    shorten,
    submits,
)
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.history import ending_by
from envserver.episodes.host.disk import HostDisk
from envserver.journal import EpisodeLog, JournalError
from envserver.journal.records import End, Intent, PendingEnd, Record, Result
from envserver.sandbox.limits import KIB
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import CallTool


class Step:
    """Making one journals its intent. Then call `run`, `observe` and `record`."""

    observation: StepObservation

    def __init__(
        self,
        runner: EpisodeRunner,
        log: EpisodeLog,
        number: int,
        action: CallTool,
        work: Work | None,
    ) -> None:
        assert runner.live is not None
        self._runner, self._live, self._log = runner, runner.live, log
        self._action, self._work = action, work
        self._started = time.monotonic()
        self._arguments = {} if work else read_arguments(action, runner.tools)
        valid = self._arguments if isinstance(self._arguments, dict) else {}
        ends = submits(action, runner.tools) and not self._live.environment.has_next_step()
        intent = Intent(
            step=number,
            tool_name=action.tool_name,
            arguments=action.arguments,
            answer=valid.get("answer") if ends else None,
        )
        tool = runner.tools.get(action.tool_name)
        if runner.spec.shown is not None or (tool and tool.name != action.tool_name):
            own = dict(in_own_names(action, runner.tools))
            intent = intent.model_copy(update={**own, "seen": intent.as_written})
        append_record(log, intent, runner.services.host_disk)
        runner.losses.was_interrupted = False
        self._intent = intent
        self._ending = ending_by(intent, runner.spec.limits.steps)
        self._earned: float | None = None

    async def run(self) -> None:
        environment, tools = self._live.environment, self._runner.tools
        is_last = self._ending is not None
        with self._runner.user.stepping(self._intent):
            outcome = await call(
                environment, tools, self._action, self._arguments, self._work, is_last
            )
        self.observation = outcome.observation
        if outcome.earned is not None:
            self._earned = share_of(outcome.earned, environment.reward_range)
        self._ending = outcome.ending or self._ending

    async def observe(self, keeps_outputs: bool) -> Result:
        """Put the observation as the model will read it, and find what the step has changed."""
        notice = self._runner.losses.notice
        if self._work and self.observation.error:
            add_notice(self.observation, self._work.printed)
        shorten(self.observation, self._runner.spec.limits.text_kb * KIB)
        add_notice(self.observation, notice)
        seconds = time.monotonic() - self._started
        step = self._intent.step
        result = await self._live.result_of(step, self.observation, seconds, keeps_outputs)
        result.notice = notice
        if not self._runner.replays and self._live.has_changed_attributes():
            result.restore, self._runner.replays = "replay", True
        return result

    def record(self, result: Result, pending: End | None, elapsed_s: float) -> End | None:
        """Gives the ending that is pending now. `pending` came from outside while the step ran."""
        runner, intent = self._runner, self._intent
        ending = pending or self._ending
        if ending is not None or intent.tool_name == SUBMIT:
            runner.note_untold_losses(intent.step - 1)
        runner.losses.processes = runner.losses.replayed_processes = False
        runner.rewards.count(intent, result)
        if ending is None:
            runner.losses.steps = []
            result.reward = runner.rewards.pay(self._earned)
        else:
            ending.step = intent.step
            # The server may die before the verdict. An intent with an answer says enough.
            if intent.answer is None and ending.status != "abandoned":
                result.ending = PendingEnd.model_validate(ending, from_attributes=True)
        result.elapsed_s, result.host_fault = elapsed_s, runner.faults.reason
        append_record(self._log, result, runner.services.host_disk)
        return ending


def append_record(log: EpisodeLog, record: Record, disk: HostDisk) -> None:
    try:
        log.append(record)
    except JournalError:
        disk.release_reserve()
        log.append(record)
