"""Plays an episode with an engine that takes and gives tokens, for any trainer.

It runs on the trainer's event loop, and reaches the server through the background loop.
"""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import awaiting, begin
from envserver_client.connection import Connection
from envserver_client.errors import ClientError, EpisodeLostError, RequestError, UnreachableError
from envserver_client.results import StepResult
from envserver_client.target import Target
from envserver_client.training.chat import Chat, Message, Tools
from envserver_client.training.failures import FailureWatch
from envserver_client.training.messages import text_of
from envserver_client.training.observations import text_of_step, within
from envserver_client.training.playing import Ending, Play
from envserver_client.training.settings import Settings
from envserver_client.training.tasks import TaskIndex, reset_arguments
from envserver_client.training.transcript import Sampled, Transcript
from envserver_protocol.replies import ToolDescription
from envserver_protocol.speech import is_plain_chat
from envserver_protocol.text import encodable

Sampler = Callable[[list[int], int], Awaitable[Sampled]]
"""Takes all tokens so far, and the most that it may add. It gives none if the engine failed."""

# SGLang refuses an input that comes within 6 tokens of its context, and adds none at the very end.
_ENGINE_MARGIN = 8


@dataclass(frozen=True)
class Policy:
    """A trainer's model, and the room that one rollout has."""

    chat: Chat
    sample: Sampler
    max_response_tokens: int | None = None
    """Of all that follows the prompt, results included."""
    max_prompt_tokens: int | None = None
    max_context_tokens: int | None = None
    prompt_option: str = "the limit"
    """The trainer's setting that bounds the prompt."""

    def room_after(self, prompt: Sequence[int], task_id: object) -> int:
        context = self.max_context_tokens and self.max_context_tokens - _ENGINE_MARGIN
        limit = min(filter(None, [self.max_prompt_tokens, context and context - 1]), default=None)
        if limit is not None and len(prompt) > limit:
            raise RequestError(
                f"The prompt of {task_id} takes {len(prompt)} tokens with its tools, and there is "
                f"room for {limit}. Raise {self.prompt_option}."
            )
        return min(filter(None, [self.max_response_tokens, context and context - len(prompt)]))


@dataclass
class _Environment:
    """What a process's rollouts share. Trainers make an adapter anew for each."""

    tasks: TaskIndex
    tools: Tools
    failures: FailureWatch = field(default_factory=FailureWatch)
    is_chat_checked: bool = False


_environments: dict[Target, asyncio.Task[_Environment]] = {}


async def roll_out(
    row: Mapping[str, Any],
    policy: Policy,
    settings: Settings,
    labels: Mapping[str, object],
) -> tuple[Transcript, Ending]:
    """The ending's reward is None if the infrastructure failed. Only then may there be no turns.

    Raises for the user's mistakes, and when so many episodes fail that training should stop.

    Args:
        row: Has `prompt`, `environment`, `task_id`, `task_digest` and `seed`.
        labels: What the trainer knows, such as `run`, `step` and `group`.
    """
    if not row.get("environment") or row.get("task_id") is None:
        raise RequestError("The row names no task. Make the data set with `write_dataset`.")
    target = settings.target(row["environment"])
    environment = await awaiting(_environment_at(target))
    try:
        task = await awaiting(environment.tasks.look_up(row))
    except (UnreachableError, EpisodeLostError) as error:  # a large source is asked for each task
        environment.failures.record([ending := Ending(None, "error", None, str(error))])
        return Transcript([]), ending
    found = {name: value for name, value in labels.items() if value is not None}
    own = {"rank": int(os.environ.get("RANK", 0)), **found, **settings.labels}
    arguments = reset_arguments(row, task, own, found)
    messages = [dict(message) for message in row["prompt"]]
    if not any(task.prompt.strip() in text_of(message) for message in messages):
        _add_task(messages, task.prompt)

    rollout = _Rollout(target, environment, policy, settings, messages)
    ending = await rollout.play(arguments, task.prompt)
    environment.failures.record([ending])
    return rollout.transcript, ending


class _Rollout:
    def __init__(
        self,
        target: Target,
        environment: _Environment,
        policy: Policy,
        settings: Settings,
        messages: list[Message],
    ) -> None:
        self._environment, self._policy, self._settings = environment, policy, settings
        self._connection = Connection(target, was_reached=True)
        self._play = Play(self._connection, asyncio.Lock())
        self.transcript = Transcript(messages)

    async def play(self, arguments: Mapping[str, object], prompt: str) -> Ending:
        try:
            return await self._play_through(arguments, prompt)
        finally:
            await asyncio.shield(asyncio.wrap_future(begin(self._play.close())))

    async def _play_through(self, arguments: Mapping[str, object], prompt: str) -> Ending:
        if await self._play.start_when_there_is_room(arguments) is None:
            return await awaiting(self._play.finish())
        offered = self._play.tools
        tools = self._environment.tools
        tools = [each for each in tools if offered is None or each["function"]["name"] in offered]
        names = [each["function"]["name"] for each in tools]
        is_heard = self._connection.is_conversation or (
            self._settings.grade_last_message and "submit" in names
        )
        if is_heard and is_plain_chat(names, [prompt]):
            tools = []
        if tools and not self._environment.is_chat_checked:
            await self._policy.chat.check()
            self._environment.is_chat_checked = True
        await self._converse(tools, is_heard, arguments["task_id"])
        return await awaiting(self._finish(tools))

    async def _converse(self, tools: Tools, is_heard: bool, task_id: object) -> None:
        transcript, chat = self.transcript, self._policy.chat
        transcript.prompt_ids = chat.prompt_ids(transcript.messages, tools)
        room = self._policy.room_after(transcript.prompt_ids, task_id)
        following: list[Message] = []
        between: list[int] = []
        while room > 0 and len(transcript.turns) != self._settings.max_turns:
            context = transcript.ids + between
            sampled = await self._policy.sample(context, room)
            if not sampled.ids:
                await awaiting(self._play.give_up("The inference engine gave no reply."))
                return
            reply = await chat.read(context, sampled.ids, tools)
            transcript.add(following, between, reply, sampled)
            room -= len(sampled.ids)
            transcript.is_truncated = room <= 0
            following = await self._answers_to(reply, is_heard)
            if not following or self._play.ending is not None:
                return
            between = chat.ids_between(sampled.ids[-1], following, tools)
            room -= len(between)
        transcript.is_truncated = True

    async def _answers_to(self, reply: Message, is_heard: bool) -> list[Message]:
        answers = []
        for call in reply.get("tool_calls", ()):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            result = await self._result_of(self._play.call(name, arguments))
            about = {"tool_call_id": call["id"], "name": encodable(name)}
            answers.append({"role": "tool", **about, "content": result})
        if is_heard and not answers:
            result = await self._result_of(self._play.say(reply["content"]))
            answers.append({"role": "user", "content": result})
        return answers

    async def _result_of(self, action: Coroutine[Any, Any, StepResult[Any] | None]) -> str:
        return within(await text_of_step(awaiting(action)), self._settings.max_observation_bytes)

    async def _finish(self, tools: Tools) -> Ending:
        ending = await self._play.finish(messages=self.transcript.messages, tools=tools)
        if ending.reward is not None:
            with contextlib.suppress(ClientError):  # too large, say; the reward stands
                await self._connection.annotate(**self.transcript.annotation())
        return ending


def _add_task(messages: list[Message], prompt: str) -> None:
    if messages and messages[-1]["role"] == "user":
        messages[-1]["content"] = f"{text_of(messages[-1])}\n\n{prompt}".lstrip()
    else:
        messages.append({"role": "user", "content": prompt})


async def _environment_at(target: Target) -> _Environment:
    """Runs on the background loop. A whole batch asks at once, and one answer serves it."""
    asked = _environments.get(target)
    if asked is None or (asked.done() and asked.exception()):
        asked = _environments[target] = asyncio.create_task(_describe(target))
    return await asyncio.shield(asked)


async def _describe(target: Target) -> _Environment:
    listed = await (await target.server()).tools()
    tasks = await TaskIndex.of(str(target.environment), target)
    return _Environment(tasks, [ToolDescription(**tool).as_function() for tool in listed])
