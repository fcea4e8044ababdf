"""Reads MuSiQue and HotpotQA rows, and pools their paragraphs into one corpus."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    field_serializer,
)

from envserver import Row, TaskFormat, TaskSource
from envserver_research.corpus import Corpus
from envserver_research.question import Case, Question, level_for

T = TypeVar("T")
# Encoding refuses half a surrogate pair, which JSON can spell and no page can show.
Text = Annotated[str, AfterValidator(lambda text: text.encode().decode())]
Paragraph = tuple[str, str]


class ReadQuestion(Question):
    answers: tuple[str, ...]
    evidence: tuple[str, ...]
    corpus: Corpus

    def case(self, seed: int) -> Case:
        pages = [self.corpus.by_title[title] for title in self.evidence]
        return Case(self.corpus, self.answers, pages)

    @field_serializer("corpus")
    def _by_digest(self, corpus: Corpus) -> str:
        return corpus.digest


class _MusiqueParagraph(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: Text
    paragraph_text: Text
    is_supporting: bool = False


_MUSIQUE = TypeAdapter(list[_MusiqueParagraph])
_CONTEXT = TypeAdapter(list[tuple[Text, list[Text]]])
_FACTS = TypeAdapter(list[tuple[Text, int]])


class _Parsed(BaseModel):
    id: str
    fields: dict[str, Any]
    paragraphs: list[Paragraph]


@functools.lru_cache(maxsize=4)
def read_questions(source: TaskSource) -> Sequence[Question]:
    rows = source.load_formats("research", _Parsed)
    corpus = Corpus(paragraph for row in rows for paragraph in row.paragraphs)
    return [ReadQuestion(id=row.id, corpus=corpus, **row.fields) for row in rows]


def _parsed(row: Row, paragraphs: list[Paragraph], evidence: list[str]) -> _Parsed:
    aliases = row.texts("answer_aliases") if "answer_aliases" in row else []
    titles = list(dict.fromkeys(map(_tidy, evidence)))
    fields = {
        "text": row.text("question").strip(),
        "split": row.split,
        "level": level_for(len(titles)),
        "answers": [answer for answer in (row.text("answer"), *aliases) if answer.strip()],
        "evidence": titles,
    }
    return _Parsed(
        id=row.text("_id").strip() if "_id" in row else row.id,
        fields=fields,
        paragraphs=[(_tidy(title), _tidy(text)) for title, text in paragraphs],
    )


def _parse_musique(row: Row) -> _Parsed:
    if "answerable" in row and str(row.nested("answerable")).lower() == "false":
        raise row.error("answerable", "is false. Use MuSiQue-Ans, whose questions have answers")
    listed = _validated(row, "paragraphs", _MUSIQUE, row.nested("paragraphs"))
    evidence = [each.title for each in listed if each.is_supporting]
    if not evidence:
        raise row.error(
            "paragraphs", "has none with `is_supporting`, so no citation could be right"
        )
    return _parsed(row, [(each.title, each.paragraph_text) for each in listed], evidence)


def _parse_hotpot(row: Row) -> _Parsed:
    context = _validated(row, "context", _CONTEXT, _pairs(row.nested("context"), "sentences"))
    facts = _pairs(row.nested("supporting_facts"), "sent_id")
    evidence = [title for title, _ in _validated(row, "supporting_facts", _FACTS, facts)]
    if not evidence:
        raise row.error("supporting_facts", "is empty, so no citation could be right")
    for title in set(evidence) - {title for title, _ in context}:
        raise row.error(
            "supporting_facts",
            f"names {title!r:.60}, which `context` lacks. Use the distractor set",
        )
    return _parsed(row, [(title, " ".join(sentences)) for title, sentences in context], evidence)


def _pairs(value: object, second: str) -> object:
    """The Hub's copy has two lists where the original has a list of pairs."""
    if isinstance(value, dict):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return list(zip(value["title"], value[second], strict=True))
    return value


def _validated(row: Row, field: str, shape: TypeAdapter[T], value: object) -> T:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in problem["loc"])
        raise row.error(field, f"{field}{place}: {problem['msg']}") from error


def _tidy(text: str) -> str:
    return " ".join(text.split())


FORMATS = (
    TaskFormat("MuSiQue", ("question", "answer", "paragraphs"), _parse_musique),
    TaskFormat("HotpotQA", ("question", "answer", "context", "supporting_facts"), _parse_hotpot),
)
