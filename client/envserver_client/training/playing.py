"""One rollout's episode, in which a failure of the infrastructure is an ending and not an error.

TRL shows a tool's exception to the model as if it had made a mistake, and stops at any other.
Coroutines here run on the background loop, except one that says otherwise.
"""

import asyncio
import contextlib
import functools
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import begin
from envserver_client.connection import Connection
from envserver_client.errors import (
    AccessDeniedError,
    CapacityError,
    ClientError,
    RequestError,
    ToolCallError,
)
from envserver_client.results import StepResult

_RESET_AGAIN_AFTER_S = 0.5

logger = logging.getLogger("envserver_client.training")


@dataclass(frozen=True)
class Ending:
    reward: float | None
    status: str
    trajectory_id: str | None
    explanation: str
    parts: Mapping[str, float] = field(default_factory=dict)
    step_rewards: Sequence[float] = ()
    """Of each step, the last included. They add up to `reward`."""
    success: bool = False
    broken_task: bool = False


class Play:
    """Its coroutines take turns in the order in which they began."""

    def __init__(self, connection: Connection, turn: asyncio.Lock) -> None:
        self.ending: Ending | None = None
        self.tools: Sequence[str] | None = None
        """The names of its task's, once it has started."""
        self._found_no_slot = False
        self._connection = connection
        self._turn = turn
        self._trajectory_id: str | None = None
        self._rewards: list[float] = []
        self._mistake: ClientError | None = None
        """The user's, which must stop training and not pass for bad luck."""

    async def start(self, arguments: Mapping[str, object]) -> str | None:
        """Gives the prompt, or None if the episode failed to start."""
        async with self._turn, self._failure_as_ending():
            try:
                start = await self._connection.reset(arguments)
            except (RequestError, AccessDeniedError) as error:
                self._mistake = error
                raise
            except CapacityError:
                self._found_no_slot = True
                raise
            self._trajectory_id = start.metadata.get("trajectory_id")
            self.tools = start.metadata.get("tools")
            return start.text
        return None

    async def start_when_there_is_room(self, arguments: Mapping[str, object]) -> str | None:
        """As `start`, on the trainer's loop. It serves a batch whose episodes end one by one."""
        while True:
            # A reset that is cancelled half way would leave an episode that nobody can close.
            prompt = await asyncio.shield(asyncio.wrap_future(begin(self.start(arguments))))
            if not self._found_no_slot:
                return prompt
            _warn_once("The server is full, so episodes wait. Raise its --max-episodes.")
            self.ending, self._found_no_slot = None, False
            await asyncio.sleep(_RESET_AGAIN_AFTER_S)

    async def call(
        self, tool: str, arguments: Mapping[str, object] | str
    ) -> StepResult[Any] | None:
        """None if the episode has ended. Raises ToolCallError for the model's mistakes, which TRL
        shows to it and counts.
        """
        return await self._act(lambda: self._connection.call(tool, arguments))

    async def say(self, text: str) -> StepResult[Any] | None:
        """As `call`, for a plain message."""
        return await self._act(lambda: self._connection.say(text))

    async def _act(self, send: Callable[[], Awaitable[StepResult[Any]]]) -> StepResult[Any] | None:
        async with self._turn, self._failure_as_ending():
            if self.ending is None:
                step = await self._step(send())
                if step.done and step.reward is None:
                    return None
                if error := step.observation.get("error"):
                    raise ToolCallError(error["message"])
                return step
        return None

    async def finish(
        self,
        last_message: str = "",
        messages: Sequence[object] = (),
        tools: Sequence[object] | None = None,
    ) -> Ending:
        """Says `last_message` if there is one. If the episode goes on, it is graded as it is."""
        async with self._turn, self._failure_as_ending():
            if self.ending is None and last_message:
                with contextlib.suppress(ToolCallError):
                    await self._step(self._connection.say(last_message))
            if self.ending is None:
                self._note(await self._connection.finish())
            if messages and self._trajectory_id:
                with contextlib.suppress(ClientError):  # too large, say; the reward stands
                    await self._connection.annotate(messages=messages, tools=tools)
        self.raise_mistake()
        assert self.ending is not None
        return self.ending

    async def give_up(self, reason: str) -> Ending:
        """Leaves the episode unscored."""
        async with self._turn, self._failure_as_ending():
            await self._connection.close(abandon=True)
        self.raise_mistake()
        self.ending = self.ending or Ending(None, "error", self._trajectory_id, reason)
        return self.ending

    async def close(self) -> None:
        async with self._turn:
            await self._connection.close()

    def raise_mistake(self) -> None:
        if self._mistake is not None:
            raise self._mistake

    async def _step(self, sending: Awaitable[StepResult[Any]]) -> StepResult[Any]:
        try:
            step = await sending
        except RequestError as error:
            # The model wrote the arguments, so it must not be able to end unscored this way.
            raise ToolCallError(str(error)) from error
        self._note(step)
        return step

    def _note(self, step: StepResult[Any]) -> None:
        self._rewards.append(step.reward or 0.0)
        if step.done:
            score = step.metadata.get("score") or {}
            shaped = {"outcome": score["outcome"]} if "outcome" in score else {}
            self.ending = Ending(
                reward=None if step.reward is None else math.fsum(self._rewards),
                status=step.metadata.get("status", "submitted"),
                trajectory_id=self._trajectory_id,
                explanation=score.get("explanation") or step.metadata.get("reason") or "",
                parts={**score.get("parts", {}), **score.get("judged", {}), **shaped},
                step_rewards=self._rewards,
                success=bool(step.metadata.get("success")),
                broken_task=bool(step.metadata.get("broken_task")),
            )

    @contextlib.asynccontextmanager
    async def _failure_as_ending(self) -> AsyncIterator[None]:
        try:
            yield
        except ToolCallError:
            raise
        except ClientError as error:
            self.ending = self.ending or Ending(None, "error", self._trajectory_id, str(error))


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)
