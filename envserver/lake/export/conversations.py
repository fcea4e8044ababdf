"""An episode as chat messages: those that the trainer attached, or else made from its steps."""

import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from envserver.environment.tools import SUBMIT
from envserver.journal import Trajectory
from envserver.journal.messages import Message, in_template_form
from envserver.journal.trajectory import Step
from envserver.lake.store.harness_steps import with_harness_steps
from envserver.lake.store.rows import as_json
from envserver_protocol.requests import ModelCall
from envserver_protocol.speech import MESSAGE


@dataclass
class Turn:
    said: Message
    answers: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    call: ModelCall | None = None
    index: int | None = None
    """Among the messages that were attached."""

    @property
    def messages(self) -> list[Message]:
        return [self.said, *self.answers]


@dataclass(frozen=True)
class Conversation:
    trajectory: Trajectory
    opening: list[Message]
    turns: list[Turn]

    @property
    def tools(self) -> list[dict[str, Any]]:
        return self.trajectory.tools_shown

    @property
    def shared_turns(self) -> int:
        """Those that a fork has from its parent."""
        return self.turns_for(self.trajectory.shared_steps)

    def before(self, turn: int) -> list[Message]:
        return self.opening + _messages(self.turns[:turn])

    def since(self, turn: int) -> list[Message]:
        return _messages(self.turns[turn:])

    def turns_for(self, steps: int) -> int:
        """How many turns it takes for that many steps."""
        taken = itertools.accumulate((len(turn.steps) for turn in self.turns), initial=0)
        return next(
            (turns for turns, so_far in enumerate(taken) if so_far >= steps), len(self.turns)
        )


def conversation_of(trajectory: Trajectory) -> Conversation:
    trajectory = with_harness_steps(trajectory, alone=True)
    attached = trajectory.messages
    try:
        conversation = _from_messages(trajectory, attached) if attached else None
    except (LookupError, TypeError, AttributeError):  # a client may attach anything
        conversation = None
    conversation = conversation or from_steps(trajectory)
    _match_calls(conversation)
    return conversation


def from_steps(trajectory: Trajectory) -> Conversation:
    system_prompt = trajectory.labels.get("system_prompt")
    opening = [{"role": "user", "content": trajectory.start.prompt_shown}]
    if system_prompt and isinstance(system_prompt, str):
        opening.insert(0, {"role": "system", "content": system_prompt})
    last = trajectory.end and trajectory.end.step
    turns = [_turn_of(step, is_last=step.intent.step == last) for step in trajectory.steps]
    return Conversation(trajectory, opening, turns)


def _turn_of(step: Step, *, is_last: bool) -> Turn:
    text = step.result.observation.text if step.result else None
    if (message := step.intent.message) is not None:
        answers = [] if text is None or is_last else [{"role": "user", "content": text}]
        return Turn({"role": "assistant", "content": message}, answers, [step])
    name, arguments = step.intent.as_written.tool_name, step.intent.as_written.arguments
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    turn = Turn({"role": "assistant", "content": "", "tool_calls": [call]}, steps=[step])
    if text is not None:
        turn.answers.append({"role": "tool", "name": name, "content": text})
    return turn


def _from_messages(trajectory: Trajectory, messages: list[Message]) -> Conversation | None:
    """None unless they account for every step."""
    opening: list[Message] = []
    turns: list[Turn] = []
    for index, message in enumerate(map(in_template_form, messages)):
        if message["role"] == "assistant":
            turns.append(Turn(message, index=index))
        elif message["content"] or message["role"] == "tool":  # or it had only images
            (turns[-1].answers if turns else opening).append(message)
    waiting = deque(trajectory.steps)
    for turn in turns:
        calls = [call["function"]["name"] for call in turn.said.get("tool_calls", ())]
        for name, answer in zip(calls, turn.answers, strict=False):
            if answer["role"] == "tool":
                answer.setdefault("name", name)
        for name in calls:  # the trainer may have refused one itself
            if waiting and waiting[0].intent.as_written.tool_name == name:
                turn.steps.append(waiting.popleft())
        for _ in range(0 if calls else turn.said["content"].count("<tool_call>")):
            if waiting and turn.answers:  # one that the endpoint could not parse
                turn.steps.append(waiting.popleft())
        if not (calls or turn.steps) and waiting and _says(waiting[0], turn.said["content"]):
            turn.steps.append(waiting.popleft())
    if turns and [step.intent.tool_name for step in waiting] == [SUBMIT]:
        turns[-1].steps.append(waiting.pop())  # its last message was submitted for it
    return Conversation(trajectory, opening, turns) if opening and turns and not waiting else None


def _says(step: Step, text: str) -> bool:
    """Release 0.1.0 sent a reply as a call of `submit`."""
    if step.intent.as_written.tool_name == MESSAGE:
        return True
    return step.intent.tool_name == SUBMIT and step.intent.arguments == {"answer": text}


def _match_calls(conversation: Conversation) -> None:
    """By their position among the messages, or else in order. A fork has only its own."""
    calls = conversation.trajectory.model_calls
    by_index = {call.message_index: call for call in calls if call.message_index is not None}
    if by_index and any(turn.index in by_index for turn in conversation.turns):
        for turn in conversation.turns:
            turn.call = by_index.get(turn.index) if turn.index is not None else None
        return
    own = conversation.turns[conversation.shared_turns :]
    # The last reply may have had no call. With any other count, the order tells nothing.
    if len(calls) - len(own) in (0, 1):
        for turn, call in zip(own, calls, strict=False):
            turn.call = call


def _messages(turns: Iterable[Turn]) -> list[Message]:
    return [message for turn in turns for message in turn.messages]


def as_plain_text(messages: Iterable[Message]) -> str:
    """For a format that takes no messages."""
    lines = []
    for message in messages:
        calls = [as_json(call["function"]) for call in message.get("tool_calls", ())]
        lines.append(
            "\n".join([f"{message['role']}:", *filter(None, [message["content"]]), *calls])
        )
    return "\n\n".join(lines)
