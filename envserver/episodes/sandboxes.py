"""Starts and counts a server's sandboxes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from envserver.episodes.background import Background
from envserver.sandbox import Backend, CompletedCommand, Sandbox, SandboxLimits, start_sandbox


class Sandboxes:
    def __init__(self, backend: Backend, limits: SandboxLimits, background: Background) -> None:
        self.backend = backend
        self._limits = limits
        self._background = background
        self._live: set[Sandbox] = set()

    def __len__(self) -> int:
        return len(self._live)

    async def start(self, on_command: Callable[[CompletedCommand], None]) -> Sandbox:
        sandbox = await start_sandbox(self.backend, self._limits, on_command=on_command)
        self._live.add(sandbox)
        return sandbox

    async def remove(self, sandbox: Sandbox) -> None:
        try:
            await sandbox.close()
        finally:
            self._live.discard(sandbox)

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[Sandbox]:
        sandbox = await start_sandbox(self.backend, self._limits, scratch=True)
        self._live.add(sandbox)
        try:
            yield sandbox
        finally:
            self._background.start(self.remove(sandbox))
