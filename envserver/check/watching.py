"""What `check` learns of a reference solution by watching it play."""

import math
from collections.abc import Awaitable, Callable

from envserver.check.leaks import read_named_files
from envserver.environment.agent import Agent
from envserver.environment.errors import ToolError
from envserver.environment.tools import SUBMIT
from envserver.sandbox import Sandbox
from envserver_protocol.results import ToolResult
from envserver_protocol.speech import MESSAGE


class FileWatch:
    """Finds which of the files that a prompt names a script writes."""

    def __init__(self, prompt: str) -> None:
        self.written: dict[str, str] = {}
        self._prompt = prompt

    async def start(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._before = await read_named_files(sandbox, self._prompt)

    async def look(self) -> None:
        now = await read_named_files(self._sandbox, self._prompt)
        self.written = dict(now.items() - self._before.items())


class CountingAgent(Agent):
    """Counts a script's steps other than those that submit, and stops it after `most`."""

    def __init__(
        self,
        agent: Agent,
        is_conversation: bool,
        most: float = math.inf,
        before_submit: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.seed = agent.seed
        self.calls = 0
        self._agent = agent
        self._submitting = (SUBMIT,) if is_conversation else (SUBMIT, MESSAGE)
        self._most = most
        self._before_submit = before_submit

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        if self.calls >= self._most:
            raise ToolError("the rest is left undone")
        self.calls += tool not in self._submitting
        if tool in self._submitting and self._before_submit:
            await self._before_submit()
        return await self._agent.call(tool, **arguments)
