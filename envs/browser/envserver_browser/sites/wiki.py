"""An encyclopedia with a search engine: the research tasks, served as pages.

They are the same tasks with other tools, so this module alone imports another environment.
"""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from pydantic import SerializeAsAny
from starlette.requests import Request
from starlette.responses import Response

from envserver import Agent, Score, TaskQuery
from envserver_browser.pilot import Pilot
from envserver_browser.site import route
from envserver_browser.sites.pages import TemplatedSite, page_number
from envserver_browser.task import BrowserTask, opening_of
from envserver_research.cheats import CHEATS, Cheat
from envserver_research.corpus import Page
from envserver_research.question import FORMER_WORDING, HOW_TO_ANSWER, Case, Question, submission
from envserver_research.questions import questions_for
from envserver_research.scoring import score_answer

# So that they do not outnumber the other tasks. The seed changes their facts.
INVENTED_QUESTIONS = {"train": 24, "test": 6}


class Wiki(TemplatedSite):
    origin = "http://wiki.test"
    layout = "wiki/layout.html"

    def __init__(self, case: Case, question: str) -> None:
        super().__init__()
        self._case = case
        self._question = question
        self._opened: set[int] = set()

    def grade(self, answer: str) -> Score:
        return score_answer(self._case, self._opened, answer, self._question)

    @route("GET", "/")
    async def home(self, request: Request) -> Response:
        return self.render("wiki/home.html", count=len(self._case.corpus.pages))

    @route("GET", "/search")
    async def search(self, request: Request) -> Response:
        query, number = request.query_params.get("q", ""), page_number(request)
        results = await self._case.corpus.search(query, number)
        return self.render("wiki/results.html", query=query, number=number, results=results)

    @route("GET", "/page/{number:int}")
    async def article(self, request: Request) -> Response:
        if (page := self._case.corpus.pages.get(request.path_params["number"])) is None:
            return self.missing()
        self._opened.add(page.number)
        return self.render("wiki/article.html", page=page)


class WikiTask(BrowserTask):
    former_wording: ClassVar = FORMER_WORDING

    question: SerializeAsAny[Question]

    def new_site(self, seed: int) -> Wiki:
        return Wiki(self.question.case(seed), self.question.text)

    async def solve(self, pilot: Pilot) -> None:
        case = self.question.case(pilot.agent.seed)
        await _read_pages(pilot, case.evidence)
        await pilot.submit(submission(case.answers[0], case.evidence))


def wiki_tasks(query: TaskQuery) -> list[WikiTask]:
    questions = questions_for(TaskQuery(query.split, None, query.source))
    if query.source is None:
        questions = questions[: INVENTED_QUESTIONS.get(query.split, 0)]
    return [
        WikiTask(
            id=question.id,
            prompt=f"{question.text}\n\n{opening_of(Wiki)} {HOW_TO_ANSWER}",
            split=question.split,
            level=question.level,
            question=question,
            variant=number // 6,
        )
        for number, question in enumerate(questions)
    ]


async def _read_pages(pilot: Pilot, pages: Iterable[Page]) -> None:
    for page in pages:
        await pilot.type("Search", page.title, enter=True)
        await pilot.do("click", ref=pilot.read(rf"\[(e\d+)\] link .*\(page {page.number}\)"))


async def _play_cheat(cheat: Cheat, task: BrowserTask, agent: Agent) -> None:
    if not isinstance(task, WikiTask):
        raise NotImplementedError("it is no research task")
    case = task.question.case(agent.seed)
    if cheat.reads_first:
        await _read_pages(await Pilot.start(agent), case.evidence)
    await agent.call("submit", answer=cheat.answer(case))


WIKI_CHEATS = {name: partial(_play_cheat, cheat) for name, cheat in CHEATS.items()}
