"""Knowledge work on files and in applications."""

from collections.abc import Sequence

from envserver import Agent, Environment, Score, TaskQuery
from envserver_office.apps.calendar import CalendarTools
from envserver_office.apps.chat import ChatTools
from envserver_office.apps.course import CourseTools
from envserver_office.apps.mail import MailTools
from envserver_office.apps.wiki import WikiTools
from envserver_office.apps.workplace import State
from envserver_office.cheats import CHEATS, play
from envserver_office.checks.base import Outcome
from envserver_office.checks.harms import digest_of
from envserver_office.file_tools import FileTools
from envserver_office.files import contents_of
from envserver_office.own_tasks import read_tasks
from envserver_office.scenario import Scenario
from envserver_office.task import OfficeTask
from envserver_office.templates.catalog import generated_tasks
from envserver_office.workbench import PACKAGES


# Tools are listed from the last base to the first.
class Office(
    CourseTools, WikiTools, ChatTools, CalendarTools, MailTools, FileTools, Environment[OfficeTask]
):
    """Work on spreadsheets, documents and slides, and in mail, a calendar, a chat, a wiki and a
    course board. The outcome is judged by rules, and harm done on the way costs reward.
    """

    splits = ("train", "validation", "test")
    sandbox_packages = PACKAGES
    cheats = CHEATS
    state: State

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[OfficeTask]:
        return read_tasks(query.source) if query.source else generated_tasks()

    async def setup(self) -> None:
        contents = await contents_of(self._scenario.files, self._workbench)
        for path, content in contents.items():
            await self.sandbox.write_file(path, content)
        self.state = State(
            workplace=self._scenario.workplace.model_copy(deep=True),
            starting_files={path: digest_of(content) for path, content in contents.items()},
        )

    async def verify(self, answer: str) -> Score:
        before, after = self._scenario.workplace, self.state.workplace
        outcome = Outcome(self.sandbox, self._workbench, self.fresh_sandbox, before, after, answer)
        return await self._scenario.score(outcome, self.state.starting_files)

    @classmethod
    def solution_tokens(cls, task: OfficeTask) -> int:
        """For a whole reading too, which a reference has no need of."""
        return 8192

    @classmethod
    async def solve(cls, task: OfficeTask, agent: Agent) -> None:
        await play(task.scenario(agent.seed).solution, agent)

    @property
    def _scenario(self) -> Scenario:
        return self.task.scenario(self.seed)

    async def _attachment_of_task(self, name: str) -> bytes:
        return (await contents_of({name: self._scenario.attachments[name]}, self._workbench))[name]
