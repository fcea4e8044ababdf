"""Scripted play: how a reference solution or a cheat acts in an episode."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from envserver_protocol.results import ToolResult
from envserver_protocol.speech import MESSAGE


class Agent(Protocol):
    """The model's seat. A script can do exactly what a model can."""

    seed: int

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        """Take one step. Raises `ToolError` where a model would read an error."""

    async def say(self, text: str) -> ToolResult:
        """Send a plain reply. The result's text is the other side's turn."""
        return await self.call(MESSAGE, content=text)


Script = Callable[[Any, Agent], Awaitable[None]]
"""Given a task and an agent. An episode that it leaves running is graded as it stands."""
