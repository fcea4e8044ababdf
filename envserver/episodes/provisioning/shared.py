"""What each environment keeps for all its episodes."""

import asyncio
import contextlib
import functools
from collections import defaultdict

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.provisioning.sandboxes import Sandboxes


class SharedObjects:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self._sandboxes = sandboxes
        self._entered: dict[type, object] = {}
        self._turns: dict[type, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._stack = contextlib.AsyncExitStack()

    async def of(self, loaded: LoadedEnvironment) -> object:
        """Raises SetupError. It is then tried anew, since the user may install what was lacking."""
        definition = loaded.definition
        async with self._turns[definition]:
            if definition not in self._entered:
                sharing = definition.share(functools.partial(self._sandboxes.shared, loaded))
                self._entered[definition] = await self._stack.enter_async_context(sharing)
        return self._entered[definition]

    async def close(self) -> None:
        await self._stack.aclose()
