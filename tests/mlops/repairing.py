"""Plays the families in which an agent repairs files in a sandbox."""

from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.sessions.registry import Sessions
from envserver_protocol.requests import Reset
from tests.sessions import SessionPlayer


class Engineer(SessionPlayer):
    """It also serves as the `Agent` of a script, through `play`."""

    @classmethod
    async def of(cls, family, start_manager, **options):
        loaded = LoadedEnvironment("mlops", family)
        return cls(Sessions(await start_manager(loaded, **options), loaded))

    @property
    def task(self):
        return self.loaded.catalog.with_id(self.start.observation.task_id)

    @property
    def sandbox(self):
        return self.session._episode.runner.live.environment.sandbox

    async def bash(self, command):
        return await self.do("bash", command=command)

    async def play(self, script, *arguments):
        await script(self.task, _Seat(self), *arguments)

    async def score(self):
        return (await self.call("submit")).metadata.score

    async def findings(self, task_id, seed):
        """What `check` rejects or warns of."""
        resets = [Reset(task_id=task_id, seed=seed)]
        report = await check_tasks(self.manager, self.loaded, resets, repeats=1, strict=True)
        return [finding.reason for finding in report.rejected]


class _Seat:
    def __init__(self, engineer):
        self.seed, self.call = engineer.session._episode.start.seed, engineer.do
