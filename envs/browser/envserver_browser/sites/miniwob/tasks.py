"""A task for each page."""

from typing import ClassVar

from envserver_browser.pilot import Pilot
from envserver_browser.sites.miniwob.policies import POLICIES
from envserver_browser.sites.miniwob.site import Miniwob, html_folder
from envserver_browser.task import BrowserTask, opening_of

MINIWOB = "miniwob"
PROMPT = f"{opening_of(Miniwob)} Do what its first lines ask. When it has ended, stop."


class MiniwobTask(BrowserTask):
    former_wording: ClassVar = {
        "When it has ended, stop.": "When it has ended, call `submit`.",
    }

    page: str

    def new_site(self, seed: int) -> Miniwob:
        return Miniwob(self.page, seed)

    async def solve(self, pilot: Pilot) -> None:
        if self.page not in POLICIES:
            raise NotImplementedError(f"no policy is written for {self.id}")
        await POLICIES[self.page](pilot)


def miniwob_tasks() -> list[MiniwobTask]:
    """None unless the package is installed."""
    folder = html_folder()
    pages = sorted(file.stem for file in folder.glob("miniwob/*.html")) if folder else []
    return [
        MiniwobTask(
            id=f"miniwob/{page}",
            prompt=PROMPT,
            split=MINIWOB,
            reference_reward=1 if page in POLICIES else None,
            page=page,
        )
        for page in pages
    ]
