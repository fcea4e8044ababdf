"""A manager that can be stopped and started again on its data folder."""

import contextlib

from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.rewards import PLAIN
from envserver.episodes.sessions.registry import Sessions
from tests.sessions import SessionPlayer
from tests.sums import SUMS


class Host:
    def __init__(self, data):
        self.data = data
        self._stack = contextlib.AsyncExitStack()

    async def start(self, loaded=SUMS, backend="auto", rewards=PLAIN, **limits):
        opening = open_manager([loaded], self.data, backend, Limits(**limits), rewards=rewards)
        self.manager = await self._stack.enter_async_context(opening)
        self.sessions = Sessions(self.manager, loaded)
        self._stack.callback(self.sessions.leave_all, "The server stopped.")

    async def stop(self):
        await self._stack.aclose()

    async def restart(self, loaded=None, **settings):
        await self.stop()
        await self.start(loaded or self.sessions.loaded, **settings)

    async def reset(self, **arguments):
        return await SessionPlayer(self.sessions).reset(task_id="sum-3", **arguments)


def outcome(reply):
    return reply.metadata.status, reply.reward


UNSCORED = ("error", None)
