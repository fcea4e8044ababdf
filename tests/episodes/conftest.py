import pytest

from envserver_protocol.requests import CallTool, Reset
from tests.episodes.restarting import Host
from tests.sums import SUMS


class Playing:
    """An episode of `Sums` whose right answer is 6."""

    def __init__(self, manager, episode):
        self.manager = manager
        self.episode = episode

    async def call(self, tool, **arguments):
        return await self.episode.step(CallTool(tool_name=tool, arguments=arguments))

    async def bash(self, command):
        return await self.call("bash", command=command)

    def trajectory(self):
        return self.manager.journal.read(self.episode.start.trajectory_id)


@pytest.fixture
def begin(start_manager):
    async def begin(reset=None, **limits):
        manager = await start_manager(SUMS, **limits)
        return Playing(manager, await manager.open_episode(SUMS, reset or Reset(task_id="sum-3")))

    return begin


@pytest.fixture
async def playing(begin):
    return await begin()


@pytest.fixture
async def host(tmp_path):
    host = Host(tmp_path / "data")
    yield host
    await host.stop()
