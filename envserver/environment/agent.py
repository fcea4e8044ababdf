"""Scripted play: how a reference solution or a cheat acts in an episode."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from envserver_protocol.results import ToolResult


class Agent(Protocol):
    """The model's seat. A script can do exactly what a model can."""

    @property
    def seed(self) -> int: ...

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        """Take one step. Raises `ToolError` where a model would read an error."""


Script = Callable[[Any, Agent], Awaitable[None]]
"""Given a task and an agent. If it does not call `submit`, that is done for it."""
