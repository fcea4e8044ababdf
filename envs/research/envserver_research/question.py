"""A question, whichever tools it is researched with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from envserver_research.corpus import Corpus, Page

HOW_TO_ANSWER = (
    "Open and read each page that the answer rests on. Then give the short answer "
    "alone, followed by the numbers of just those pages: `Lisbon. Sources: 1204, 1377`."
)
FORMER_WORDING = {
    "rests on. Then give the short answer": "rests on. Then call `submit` with the short answer"
}


@dataclass(frozen=True)
class Case:
    """What one episode searches, and what it must find."""

    corpus: Corpus
    answers: Sequence[str]
    """The answer, then its aliases."""
    evidence: Sequence[Page]


class Question(BaseModel, ABC):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    id: str
    text: str
    split: str
    level: int

    @abstractmethod
    def case(self, seed: int) -> Case: ...


def level_for(pages: int) -> int:
    return min(max(pages - 1, 1), 3)


def submission(answer: str, pages: Iterable[Page]) -> str:
    return f"{answer}\nSources: {', '.join(str(page.number) for page in pages)}"
