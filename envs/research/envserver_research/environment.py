"""Research with a search engine and no browser."""

import functools
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field, SerializeAsAny

from envserver import Agent, Environment, Score, Task, TaskQuery, ToolError, tool
from envserver_research.cheats import CHEATS, Cheat
from envserver_research.question import FORMER_WORDING, HOW_TO_ANSWER, Case, Question, submission
from envserver_research.questions import questions_for
from envserver_research.scoring import score_answer


class ResearchTask(Task):
    former_wording: ClassVar = {
        **FORMER_WORDING,
        "Find out by searching the pages.": "Find out with `search` and `open`.",
    }

    question: SerializeAsAny[Question]


class Reading(BaseModel):
    opened: list[int] = []


def _played(cheat: Cheat) -> Callable[[ResearchTask, Agent], Awaitable[None]]:
    async def play(task: ResearchTask, agent: Agent) -> None:
        case = task.question.case(agent.seed)
        if cheat.reads_first:
            await _read_evidence(case, agent)
        await agent.call("submit", answer=cheat.answer(case))

    return play


class Research(Environment[ResearchTask]):
    """Answer a question that takes two to four pages, with a search engine. A right answer earns
    full reward if it cites just the pages that support it, and has opened them.
    """

    splits = ("train", "validation", "test")
    answer_description = "The short answer, then `Sources:` and the numbers of the pages."
    cheats = {name: _played(cheat) for name, cheat in CHEATS.items()}  # noqa: RUF012
    state: Reading

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[ResearchTask]:
        return [
            ResearchTask(
                id=question.id,
                prompt=f"{question.text}\n\nFind out by searching the pages. {HOW_TO_ANSWER}",
                split=question.split,
                level=question.level,
                question=question,
            )
            for question in questions_for(query)
        ]

    async def setup(self) -> None:
        self.state = Reading()

    @tool
    async def search(self, query: str, result_page: Annotated[int, Field(ge=1)] = 1) -> str:
        """Search the encyclopedia. Each result has a page's number, its title and an extract.

        Args:
            query: A few words, or a page's title.
            result_page: 2 gives the next results, and so on.
        """
        results = await self._case.corpus.search(query, result_page)
        lines = [f"[{hit.page.number}] {hit.page.title}: {hit.snippet}" for hit in results.hits]
        if results.has_more:
            lines.append(f"There are more with result_page={result_page + 1}.")
        return "\n".join(lines) or "No results. Try other words."

    @tool
    async def open(self, page: int) -> str:
        """Read a page.

        Args:
            page: Its number, from `search`.
        """
        if (found := self._case.corpus.pages.get(page)) is None:
            raise ToolError("There is no such page. Take a number from the results of `search`.")
        if page not in self.state.opened:
            self.state.opened.append(page)
        return "\n\n".join([f"[{page}] {found.title}", *found.paragraphs])

    async def verify(self, answer: str) -> Score:
        """A right answer earns the overlap of its citations with the supporting pages."""
        return score_answer(self._case, self.state.opened, answer, self.task.question.text)

    @classmethod
    def solution_tokens(cls, task: ResearchTask) -> int:
        return 6144

    @classmethod
    async def solve(cls, task: ResearchTask, agent: Agent) -> None:
        case = task.question.case(agent.seed)
        await _read_evidence(case, agent)
        await agent.call("submit", answer=submission(case.answers[0], case.evidence))

    @functools.cached_property
    def _case(self) -> Case:
        """Not made in `setup`, which a resumed episode does not run."""
        return self.task.question.case(self.seed)


async def _read_evidence(case: Case, agent: Agent) -> None:
    for page in case.evidence:
        results = await agent.call("search", query=page.title)
        if first := re.match(r"\[(\d+)\]", results.text):
            await agent.call("open", page=int(first[1]))
