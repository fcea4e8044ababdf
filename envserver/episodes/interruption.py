"""Lets one task cut short what another is waiting for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class CutShortError(Exception):
    """Not a TimeoutError, which the interrupted code may raise for reasons of its own."""


class Interruption:
    def __init__(self) -> None:
        self._scope: asyncio.Timeout | None = None

    def trigger(self) -> None:
        """Nothing happens unless a task is within `allowed`."""
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(0)

    @contextlib.asynccontextmanager
    async def allowed(self) -> AsyncIterator[None]:
        """Raises CutShortError when it is triggered."""
        self._scope = scope = asyncio.timeout(None)
        try:
            async with scope:
                yield
        except TimeoutError:
            if scope.expired():
                raise CutShortError from None
            raise
        finally:
            self._scope = None
