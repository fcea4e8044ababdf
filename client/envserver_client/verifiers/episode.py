"""The server's side of one rollout, which the task and the harness share through its trace."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any

from envserver_client.background import awaiting, begin
from envserver_client.connection import Connection
from envserver_client.errors import EpisodeLostError
from envserver_client.results import StepResult
from envserver_client.target import Target
from envserver_client.training.observations import text_of_step
from envserver_client.training.playing import Ending, Play
from envserver_protocol.replies import ToolDescription
from envserver_protocol.speech import is_plain_chat


class Episode:
    def __init__(self, target: Target) -> None:
        self.messages: list[dict[str, Any]] = []
        self.tools: list[dict[str, Any]] = []
        self.takes_text = False
        self._connection = Connection(target, was_reached=True)
        self._play = Play(self._connection, asyncio.Lock())

    @property
    def is_running(self) -> bool:
        return self._play.ending is None

    async def start(self, arguments: Mapping[str, object]) -> None:
        prompt = await self._play.start_when_there_is_room(arguments)
        if prompt is None or not self.is_running:
            raise EpisodeLostError((await self.finish()).explanation)
        offered = {tool["name"]: tool for tool in await awaiting(self._connection.tools())}
        self.messages.append({"role": "user", "content": prompt})
        self.takes_text = self._connection.is_conversation or "submit" in offered
        if not is_plain_chat(offered, [prompt]):
            self.tools = [ToolDescription(**tool).as_function() for tool in offered.values()]

    async def call(self, tool: str, arguments: str) -> str:
        return await _text_of(awaiting(self._play.call(tool, arguments)))

    async def say(self, text: str) -> str:
        return await _text_of(awaiting(self._play.say(text)))

    async def finish(self) -> Ending:
        return await awaiting(self._play.finish("", self.messages, self.tools))

    def close(self) -> None:
        begin(self._play.close())


async def _text_of(sending: Awaitable[StepResult[Any] | None]) -> str:
    # A step that outlasts a timeout keeps its reward.
    return await text_of_step(asyncio.shield(sending))
