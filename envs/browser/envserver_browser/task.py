"""A task for a browser."""

from abc import abstractmethod

from envserver import Task
from envserver_browser.pilot import Pilot
from envserver_browser.site import Site


class BrowserTask(Task):
    variant: int = 0
    """Among the tasks of its kind."""

    @abstractmethod
    def new_site(self, seed: int) -> Site:
        """As the episode finds it."""

    @abstractmethod
    async def solve(self, pilot: Pilot) -> None:
        """The reference solution. Raises NotImplementedError if there is none."""


def opening_of(site: type[Site]) -> str:
    return f"A browser is open at {site.origin}/, and `look` shows the page."
