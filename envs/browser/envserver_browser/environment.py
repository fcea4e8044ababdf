"""Tasks on a site, played in a real browser."""

import contextlib
import importlib.util
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from envserver import Agent, Environment, Score, SetupError, SharedSandbox, TaskQuery
from envserver_browser.cheats import CHEATS
from envserver_browser.pilot import Pilot
from envserver_browser.settings import Settings
from envserver_browser.sites.admin.errands import ADMIN
from envserver_browser.sites.miniwob.tasks import MINIWOB, miniwob_tasks
from envserver_browser.sites.shop.errands import SHOP
from envserver_browser.sites.wiki import wiki_tasks
from envserver_browser.task import BrowserTask
from envserver_browser.tools import BrowserTools
from envserver_browser.view import Reader

if TYPE_CHECKING:
    from envserver_browser.driving.pool import Pool
    from envserver_browser.driving.window import Window


class Browser(BrowserTools, Environment[BrowserTask]):
    """Use a shop, an administration console or an encyclopedia in a real browser. The reward comes
    from the site's own state, and changes that were not asked for cost part of it.
    """

    splits = ("train", "validation", "test", MINIWOB)
    cheats = CHEATS
    # Playwright's own copy of Node needs libatomic.
    system_packages = ("chromium-headless-shell", "fonts-dejavu-core", "libatomic1")
    restore = "replay"
    shared: "Pool"

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[BrowserTask]:
        if query.source is not None:
            return wiki_tasks(query)
        if query.split == MINIWOB:
            return miniwob_tasks()
        trouble = Settings.read().trouble
        tasks = [*SHOP.tasks(trouble), *ADMIN.tasks(trouble), *wiki_tasks(query)]
        # So that the first few tasks are of many kinds.
        return sorted(tasks, key=lambda task: (task.variant, task.level))

    @classmethod
    def share(cls, new_sandbox: SharedSandbox) -> AbstractAsyncContextManager["Pool"]:
        if importlib.util.find_spec("playwright") is None:
            raise SetupError(
                "The browser environment needs Playwright. In envserver's folder, run: "
                "pip install '.[browser]'"
            )
        from envserver_browser.driving.pool import open_pool

        return open_pool(new_sandbox, Settings.read())

    async def setup(self) -> None:
        self.site = self.task.new_site(self.seed)
        self.reader = Reader()
        self.always_screenshot = self.shared.settings.screenshots
        self._window: Window | None = None
        self._stack = contextlib.AsyncExitStack()
        self.shared.warm_up()

    async def window(self) -> "Window":
        """Opened by the first tool, so that an episode that only submits costs no browser."""
        if self._window is None:
            self._window = await self._stack.enter_async_context(self.shared.window_on(self.site))
        return self._window

    async def verify(self, answer: str) -> Score:
        return self.site.grade(answer)

    async def teardown(self) -> None:
        await self._stack.aclose()

    @classmethod
    def solution_tokens(cls, task: BrowserTask) -> int:
        """Each step shows a page. With a rare seed, a task of level 3 takes over 50 steps."""
        return {1: 6144, 2: 12288}.get(task.level or 2, 49152)

    @classmethod
    async def solve(cls, task: BrowserTask, agent: Agent) -> None:
        await task.solve(await Pilot.start(agent))
