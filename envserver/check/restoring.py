"""Parks and forks an episode in the middle of a script, to show what its environment forgets."""

import contextlib

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import SUBMIT
from envserver.episodes.episode import Episode
from envserver.episodes.errors import StorageError
from envserver.episodes.manager import EpisodeManager
from envserver.rollout.scripted import ScriptedAgent
from envserver_protocol.requests import Reset
from envserver_protocol.results import ToolResult


class RestoringAgent(ScriptedAgent):
    """It waits until no background process is running, since an agent is told of losing those."""

    def __init__(
        self, manager: EpisodeManager, loaded: LoadedEnvironment, after_calls: int, episode: Episode
    ) -> None:
        super().__init__(episode)
        self._manager = manager
        self._loaded = loaded
        self._calls_left: int | None = after_calls

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        if self._calls_left is not None and self.episode.end is None:
            if self._calls_left <= 0 and await self.episode.is_quiet():
                self._calls_left = None
                await self._park_and_fork()
            else:
                self._calls_left -= tool != SUBMIT
        return await super().call(tool, **arguments)

    async def _park_and_fork(self) -> None:
        parent, manager = self.episode, self._manager
        await parent.park()
        with contextlib.suppress(StorageError):  # with no room for a copy, it is only parked
            snapshot = await parent.snapshot(manager.limits.wait_s + 1)
            try:
                fork = Reset(snapshot=snapshot)
                self.episode = await manager.open_episode(self._loaded, fork, trusted=True)
                await parent.abandon("It goes on in a fork.")
            finally:
                await manager.services.snapshots.remove(snapshot)
