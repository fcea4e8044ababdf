"""Lets one task cut short what another is waiting for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class Interruption:
    def __init__(self) -> None:
        self._scope: asyncio.Timeout | None = None

    def strike(self) -> None:
        """Nothing happens unless a task is within `allowed`."""
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(0)

    @contextlib.asynccontextmanager
    async def allowed(self) -> AsyncIterator[None]:
        """Raises TimeoutError when it strikes."""
        try:
            async with asyncio.timeout(None) as self._scope:
                yield
        finally:
            self._scope = None
