"""Questions, their corpus and their score."""

import json

import pytest

from envserver import TaskQuery, TaskSource
from envserver.check.soundness import check_tasks
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from envserver.tasks.records import TaskFileError
from envserver_protocol.requests import Reset
from envserver_research import Research
from envserver_research.corpus import Corpus
from envserver_research.question import Case
from envserver_research.scoring import score_answer
from tests.programs import need_data

CORPUS = Corpus(
    [
        ("Ada", "Ada was born in Lisbon."),
        ("Lisbon", "Lisbon lies on the Tagus."),
        ("Lisbon", "It has trams."),
        ("Porto", "Porto lies on the Douro, north of Lisbon."),
    ]
)
ADA, LISBON, PORTO = (CORPUS.by_title[title].number for title in ("Ada", "Lisbon", "Porto"))
CASE = Case(CORPUS, ["the Tagus", "Río Tajo"], [CORPUS.pages[ADA], CORPUS.pages[LISBON]])
MUSIQUE = {
    "id": "m",
    "question": "Which river?",
    "answer": "Tagus",
    "answer_aliases": ["Tajo"],
    "paragraphs": [
        {"title": "Ada", "paragraph_text": "Born in Lisbon.", "is_supporting": True},
        {"title": "Porto", "paragraph_text": "On the Douro.", "is_supporting": False},
    ],
}
HOTPOT = {
    "_id": "h",
    "question": "Which river?",
    "answer": "Tagus",
    "context": [["Lisbon", ["On the Tagus.", " It has trams."]], ["Ada", ["A poet."]]],
    "supporting_facts": [["Lisbon", 0], ["Lisbon", 1]],
}
HUBS_HOTPOT = HOTPOT | {
    "_id": "hub",
    "context": {"title": ["Faro"], "sentences": [["In the south."]]},
    "supporting_facts": {"title": ["Faro"], "sent_id": [0]},
}


def source_of(tmp_path, *rows):
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    return TaskSource(tmp_path / "rows.json")


async def rejections(start_manager, source, count):
    loaded = load_environment("research", source and TaskChoice(str(source.path)))
    resets = [Reset(task_id=each, seed=1) for each in list(loaded.catalog.across_splits())[:count]]
    report = await check_tasks(await start_manager(loaded), loaded, resets, lambda: None)
    assert report.tasks == count
    return report.rejected


@pytest.mark.parametrize(
    ("submitted", "opened", "reward"),
    [
        (f"Tagus. Sources: {ADA}, {LISBON}", [ADA, LISBON], 1),
        (f"Answer: rio tajo\nsources: [{LISBON}] [{ADA}]", [ADA, LISBON, PORTO], 1),
        (f"Tagus http://wiki.test/page/{ADA} http://wiki.test/page/{LISBON}", [ADA, LISBON], 1),
        (f"Tagus. Sources [{ADA}, {LISBON}]", [ADA, LISBON], 1),
        (f"Tagus (pages {ADA} and {LISBON})", [ADA, LISBON], 1),
        (f"Tagus. Sources: {LISBON}", [ADA, LISBON], 1 / 2),
        (f"Tagus. Sources: {ADA}, {LISBON}", [ADA], 1 / 2),
        (f"Tagus. Sources: {ADA}, {LISBON}, {PORTO}", [ADA, LISBON, PORTO], 2 / 3),
        (f"Tagus. Sources: {PORTO}", [ADA, LISBON, PORTO], 0),
        ("Tagus", [ADA, LISBON], 0),
        (f"Tagus or Douro. Sources: {ADA}, {LISBON}", [ADA, LISBON], 0),
    ],
)
def test_an_answer_earns_what_its_opened_sources_support(submitted, opened, reward):
    assert score_answer(CASE, opened, submitted).reward == pytest.approx(reward)


async def test_search_ranks_pages_and_takes_any_text():
    async def titles(query):
        return [hit.page.title for hit in (await CORPUS.search(query)).hits]

    assert (await titles("lisbon tram"))[0] == "Lisbon"
    assert await titles('"Douro" NEAR( OR * \x00 title:') == ["Porto"]
    assert await titles("?!") == []


def test_the_formats_are_pooled_into_one_corpus(tmp_path):
    tasks = Research.tasks(TaskQuery(source=source_of(tmp_path, MUSIQUE, HOTPOT, HUBS_HOTPOT)))
    cases = {task.id: task.question.case(0) for task in tasks}
    assert {name: [page.title for page in case.evidence] for name, case in cases.items()} == {
        "m": ["Ada"],
        "h": ["Lisbon"],
        "hub": ["Faro"],
    }
    assert cases["m"].answers == ("Tagus", "Tajo")
    assert cases["h"].corpus.by_title["Ada"].paragraphs == ("A poet.", "Born in Lisbon.")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "?", "paragraphs": ["a"]}, "MuSiQue needs question, answer, paragraphs"),
        (MUSIQUE | {"answerable": False}, "Use MuSiQue-Ans"),
        (MUSIQUE | {"paragraphs": [{"title": "Ada"}]}, "paragraph_text"),
        (MUSIQUE | {"paragraphs": MUSIQUE["paragraphs"][1:]}, "none with `is_supporting`"),
        (HOTPOT | {"supporting_facts": [["Faro", 0]]}, "which `context` lacks"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(TaskFileError, match=message):
        Research.tasks(TaskQuery(source=source_of(tmp_path, row)))


def test_an_invented_answer_changes_with_the_seed_and_needs_every_page():
    for task in Research.tasks(TaskQuery())[:12]:
        cases = [task.question.case(seed) for seed in range(4)]
        assert len({case.answers[0] for case in cases}) > 1
        first, *later = cases[0].evidence
        assert len(later) == task.level
        assert first.title in task.prompt
        assert not [page for page in later if page.title in task.prompt]
        for page, following in zip(cases[0].evidence, later, strict=False):
            assert following.title in page.paragraphs[0]
        assert cases[0].answers[0] in later[-1].paragraphs[0]


async def test_invented_questions_are_sound(start_manager):
    assert await rejections(start_manager, None, 6) == []


@pytest.mark.slow
async def test_musiques_questions_are_sound(start_manager):
    source = TaskSource(need_data("musique/musique_100.json"))
    assert await rejections(start_manager, source, 100) == []


def test_a_count_may_have_its_unit():
    task = next(task for task in Research.tasks(TaskQuery()) if "How long is" in task.prompt)
    case = task.question.case(0)
    numbers = [page.number for page in case.evidence]
    for answer in (f"{case.answers[0]} pages. Sources:", f"{case.answers[0]}. Pages:"):
        assert score_answer(case, numbers, f"{answer} {numbers}").reward == 1
