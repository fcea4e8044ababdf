"""Lets one task cut short what another is waiting for."""

import asyncio
from collections.abc import Callable
from typing import Any


class CutShortError(Exception):
    """Not a TimeoutError, which the interrupted code may raise for reasons of its own."""


class Interruption:
    """`async with` it raises CutShortError when it is triggered, unless `check` raises first."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check
        self._scope: asyncio.Timeout | None = None

    def trigger(self) -> None:
        """Nothing happens unless a task is within it."""
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(0)

    async def __aenter__(self) -> None:
        self._scope = await asyncio.timeout(None).__aenter__()

    async def __aexit__(self, *raised: Any) -> None:
        scope, self._scope = self._scope, None
        assert scope is not None
        try:
            await scope.__aexit__(*raised)
        except TimeoutError:
            self._check()
            raise CutShortError from None
