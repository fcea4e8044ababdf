"""Starts and counts a server's sandboxes."""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from envserver.episodes.background import Background
from envserver.sandbox import (
    Backend,
    CompletedCommand,
    Disk,
    Sandbox,
    SandboxError,
    SandboxLimits,
    start_sandbox,
)

PAUSES_BEFORE_RETRIES_S = (0.1, 1.0)

logger = logging.getLogger(__name__)


class Sandboxes:
    def __init__(self, backend: Backend, limits: SandboxLimits, background: Background) -> None:
        self.backend = backend
        self._limits = limits
        self._background = background
        self._live: set[Sandbox] = set()

    def __len__(self) -> int:
        return len(self._live)

    async def start(
        self, disk: Disk | None, on_command: Callable[[CompletedCommand], None] | None = None
    ) -> Sandbox:
        """With no disk, a short-lived one. A host that is briefly short of something gets time."""
        starting = functools.partial(
            start_sandbox, self.backend, self._limits, scratch=disk is None, disk=disk
        )
        for pause_s in PAUSES_BEFORE_RETRIES_S:
            try:
                sandbox = await starting(on_command=on_command)
                break
            except SandboxError as error:
                logger.warning("A sandbox did not start, and is tried again. %s", error)
                await asyncio.sleep(pause_s)
        else:
            sandbox = await starting(on_command=on_command)
        self._live.add(sandbox)
        return sandbox

    async def remove(self, sandbox: Sandbox) -> None:
        try:
            await sandbox.close()
        finally:
            self._live.discard(sandbox)

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[Sandbox]:
        sandbox = await self.start(None)
        try:
            yield sandbox
        finally:
            self._background.start(self.remove(sandbox))
