"""Plays office tasks, and moves files in and out of an episode with its own tools."""

import base64

from envserver_office.cheats import play
from tests.sessions import SessionPlayer


class Clerk(SessionPlayer):
    async def put(self, path, content):
        encoded = base64.b64encode(content)
        await self.python(f"import base64; open({path!r}, 'wb').write(base64.b64decode({encoded}))")

    async def get(self, path):
        return await self.session._episode.runner.live.environment.sandbox.read_file(path)

    async def python(self, code):
        text = await self.do("python", code=code)
        assert self.result.exit_code == 0, text
        return text

    @property
    def scenario(self):
        task = self.loaded.catalog.with_id(self.start.observation.task_id)
        return task.scenario(self.session._episode.start.seed)

    async def solve(self):
        """All of the reference solution, unless that submits an answer."""
        await play(self.scenario.solution, self)

    async def score(self, answer=""):
        return (await self.call("submit", answer=answer)).metadata.score
