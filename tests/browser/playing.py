"""Plays in a real browser, on the real sites or on pages that a test makes up."""

import re

from starlette.responses import HTMLResponse

from envserver import Score
from envserver.environment.loading import LoadedEnvironment
from envserver_browser import Browser
from envserver_browser.site import Site, route
from envserver_browser.task import BrowserTask
from tests.sessions import SessionPlayer


class Pages(Site):
    """Its reward is 1 once `/done` has been asked for."""

    origin = "http://pages.test"

    def __init__(self, pages):
        super().__init__()
        self.pages = pages
        self.is_done = False

    @route("GET", "/{name:path}")
    async def page(self, request):
        name = request.path_params["name"]
        self.is_done |= name == "done"
        return HTMLResponse(self.pages.get(name, f"<h1>{name}</h1>"))

    def grade(self, answer):
        return Score(self.is_done)


class PagesTask(BrowserTask):
    pages: dict[str, str]

    def new_site(self, seed):
        return Pages(self.pages)

    async def solve(self, pilot):
        await pilot.do("navigate", url="/done")


def serving(pages):
    class Sample(Browser):
        @classmethod
        def tasks(cls, query):
            return [PagesTask(id="pages", prompt="Look around.", pages=pages)]

    return LoadedEnvironment("browser", Sample)


class Visitor(SessionPlayer):
    async def click(self, name):
        return await self.do("click", ref=self.ref(name))

    def ref(self, name):
        found = re.search(rf'\[(e\d+)\] (\w+ ")?{re.escape(name)}', self.text)
        assert found, self.text
        return found[1]
