"""Task templates. The variant decides the prompt, and the episode's seed the site's data."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from envserver_browser.account import EMAIL, PASSWORD
from envserver_browser.pilot import Pilot
from envserver_browser.settings import Trouble
from envserver_browser.sites.application import Application
from envserver_browser.sites.goals import Goal
from envserver_browser.task import BrowserTask, opening_of

T = TypeVar("T")
SiteT = TypeVar("SiteT", bound=Application)
VARIANTS = 5
TEST_VARIANT = 4


class Variant:
    """Each choice differs between a template's variants, if there are enough options."""

    def __init__(self, template: str, number: int) -> None:
        self._dice = random.Random(template)
        self._number = number

    def pick(self, options: Sequence[T]) -> T:
        return self.several(options, 1)[0]

    def several(self, options: Sequence[T], count: int) -> list[T]:
        shuffled = self._dice.sample(options, len(options))
        return [shuffled[(self._number * count + each) % len(options)] for each in range(count)]


@dataclass(frozen=True)
class Errand(Generic[SiteT]):
    request: str
    arrange: Callable[[SiteT], Goal]
    """Changes a new site so that the task has exactly one outcome, and says which."""
    solve: Callable[[Pilot], Awaitable[None]]
    """It never sees the site's data, so it shows that the pages tell enough."""


Template = Callable[[Variant], Errand[SiteT]]


class Errands(Generic[SiteT]):
    """The templates of one site."""

    by_name: ClassVar[dict[str, "Errands[Any]"]] = {}

    def __init__(
        self, name: str, site: type[SiteT], levels: Sequence[Sequence[Template[SiteT]]]
    ) -> None:
        self.name = name
        self.site = site
        self._templates = {
            template.__name__.replace("_", "-"): (level, template)
            for level, templates in enumerate(levels, 1)
            for template in templates
        }
        self.by_name[name] = self

    def errand(self, template: str, variant: int) -> Errand[SiteT]:
        return self._templates[template][1](Variant(template, variant))

    def tasks(self, trouble: tuple[Trouble, ...]) -> list["ErrandTask"]:
        return [
            ErrandTask(
                id=f"{self.name}/{template}/{variant}",
                prompt=(
                    f"{self.errand(template, variant).request}\n\n{opening_of(self.site)} If you "
                    f"must sign in, you are {EMAIL} with the password {PASSWORD}. Change nothing "
                    "else on the site. Stop when you have finished."
                ),
                split="test" if variant == TEST_VARIANT else "train",
                level=level,
                site=self.name,
                template=template,
                variant=variant,
                trouble=trouble,
            )
            for template, (level, _) in self._templates.items()
            for variant in range(VARIANTS)
        ]


class ErrandTask(BrowserTask):
    former_wording: ClassVar = {
        "on the site. Stop when": "on the site. Call `submit` when",
    }

    site: str
    template: str
    trouble: tuple[Trouble, ...]

    def new_site(self, seed: int) -> Application:
        errands = Errands.by_name[self.site]
        site: Application = errands.site(f"{self.id} {seed}", self.trouble)
        site.begin(errands.errand(self.template, self.variant).arrange(site))
        return site

    async def solve(self, pilot: Pilot) -> None:
        await Errands.by_name[self.site].errand(self.template, self.variant).solve(pilot)
