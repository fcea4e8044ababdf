"""One episode's user model. It is asked only for replies that the journal does not have."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver.answers.reasoning import final_answer
from envserver.environment.errors import SetupError
from envserver.episodes.errors import UserRefusedError
from envserver.episodes.users.endpoints import HOW_TO_GIVE_ONE, USER_FAILED, UserEndpoint
from envserver.journal import Trajectory
from envserver.journal.records import Intent, UserReply
from envserver.llm.controls import control_after

SET_UP, GRADING = 0, None
# So much of each end of what the agent wrote is sought in a system message.
_TRACE_LENGTH = 40


@dataclass
class _Phase:
    """The set-up, a step or the grading."""

    step: int | None
    recorded: list[UserReply] = field(default_factory=list)
    keep: Callable[[UserReply], object] = lambda _: None


class JournalledUser:
    def __init__(
        self, endpoint: UserEndpoint | None, trajectory: Trajectory, original: Trajectory | None
    ) -> None:
        """Goes on from `trajectory`. If the episode is a replay, `original` has its replies."""
        self.has_replied = False
        self.record: Callable[[UserReply], object] = lambda _: None
        self.waiting: Callable[[], contextlib.AbstractContextManager[object]]
        self.waiting = contextlib.nullcontext
        """An episode sets these two, to journal replies and to stop its clock."""
        self._endpoint = endpoint
        self._original = original
        self._phase = _Phase(GRADING)
        self._unseen = _unseen_in(trajectory)
        self._of_grading = (original or trajectory).grading_replies
        self._intents = [step.intent for step in trajectory.steps] if endpoint else []

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[list[UserReply]]:
        """Gives the list of its replies, which belong in the `Ready` record."""
        replies: list[UserReply] = []
        with self._during(_Phase(SET_UP, _replies_at(SET_UP, self._original), replies.append)):
            yield replies

    def stepping(self, intent: Intent) -> contextlib.AbstractContextManager[None]:
        self._intents += [intent] if self._endpoint else []
        recorded = _replies_at(intent.step, self._original)
        return self._during(_Phase(intent.step, recorded, self.record))

    def grading(self) -> contextlib.AbstractContextManager[None]:
        return self._during(_Phase(GRADING, list(self._of_grading), self.record))

    def repeating(
        self, step: int, trajectory: Trajectory
    ) -> contextlib.AbstractContextManager[None]:
        """For a step, or the set-up, that is run again to restore the episode."""
        return self._during(_Phase(step, _replies_at(step, trajectory)))

    async def chat(self, messages: Sequence[Mapping[str, Any]], **sampling: object) -> str:
        request: dict[str, Any] = {**sampling, "messages": [dict(each) for each in messages]}
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
        phase = self._phase
        known = _take(phase.recorded, digest) or _take(self._unseen, digest)
        if known is None and phase.recorded and phase.step is not GRADING:
            # A request may differ the second time, as by a date in it. What the agent read cannot.
            known = phase.recorded.pop(0)
        text = known.text if known else await self._ask(request)
        self.has_replied = True
        is_journalled = known and phase.step is GRADING and self._original is None
        # A task of the environment's may have outlived its step.
        if phase is self._phase and not is_journalled:
            phase.keep(UserReply(step=phase.step, request=digest, text=text))
        if text is None:
            raise UserRefusedError("The user model gave no reply to what the agent wrote.")
        return text

    async def _ask(self, request: Mapping[str, Any]) -> str | None:
        if self._endpoint is None:
            raise SetupError(f"{USER_FAILED} The server has none. {HOW_TO_GIVE_ONE}")
        control = control_after(request, replies=())
        # An environment may put the transcript in a system message, which a control keeps.
        control["messages"] = [
            each
            for each in control["messages"]
            if each["role"] != "system" or not self._quotes_agent(str(each["content"]))
        ]
        with self.waiting():
            return await self._endpoint.reply_to(request, control)

    def _quotes_agent(self, text: str) -> bool:
        text, written = text.lower(), _texts_in([each.arguments for each in self._intents])
        said = (form.strip() for each in written for form in (each, final_answer(each)))
        ends = {
            end for each in said for end in (each[:_TRACE_LENGTH], each[-_TRACE_LENGTH:]) if end
        }
        return any(
            form.lower() in text
            for end in ends
            for form in (end, json.dumps(end)[1:-1], repr(end)[1:-1])
        )

    @contextlib.contextmanager
    def _during(self, phase: _Phase) -> Iterator[None]:
        earlier, self._phase = self._phase, phase
        try:
            yield
        finally:
            self._phase = earlier


def _replies_at(step: int, trajectory: Trajectory | None) -> list[UserReply]:
    if trajectory is None or trajectory.ready is None or step > len(trajectory.steps):
        return []
    return list((trajectory.steps[step - 1] if step else trajectory.ready).user_replies)


def _take(replies: list[UserReply], digest: str) -> UserReply | None:
    found = (replies.pop(n) for n, each in enumerate(replies) if each.request == digest)
    return next(found, None)


def _unseen_in(trajectory: Trajectory) -> list[UserReply]:
    """The replies of steps that were interrupted or lost, unless a later step has had them."""
    unseen: list[UserReply] = []
    for step in trajectory.steps:
        for reply in step.user_replies:
            _take(unseen, reply.request)
        if step.result is None or step.result.interrupted or step.is_lost:
            unseen += step.user_replies
    return unseen


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
