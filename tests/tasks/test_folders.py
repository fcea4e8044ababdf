"""Every row of a file or a folder is served, or else named."""

import json

import pytest

from envserver import Environment, Score, Task, TaskFileError, TaskSource
from envserver.environment.catalog import Catalog
from envserver.tasks.choice import TaskChoice
from envserver_coding import Coding


def parse(row):
    task_id = row.text("name") if "name" in row else row.id
    return Task(id=task_id, split=row.split, prompt=row.text("prompt"))


class Quiz(Environment[Task]):
    @classmethod
    def tasks(cls, query):
        return query.source.load(parse)

    async def verify(self, answer):
        return Score(0)


def rows(*prompts, key="id", start=0, **more):
    return [{key: n, "prompt": each, **more} for n, each in enumerate(prompts, start)]


@pytest.fixture
def serve(tmp_path):
    def catalog_of(files, environment=Quiz, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
            (tmp_path / name).write_text(text)
        path = tmp_path / next(iter(files)) if len(files) == 1 else tmp_path
        return Catalog(environment, TaskChoice(str(path), **options).open({}))

    return catalog_of


def served(catalog):
    """The default split comes first."""
    return [(split, {t.id: t.prompt for t in catalog.tasks(split)}) for split in catalog.splits]


@pytest.mark.parametrize(
    "files",
    [
        {"train.jsonl": rows("a"), "test.jsonl": rows("b", "c")},
        {"train/part.jsonl": rows("a"), "test/part.csv": "id,prompt\n0,b\n1,c"},
        {"training.jsonl": rows("a"), "testing.jsonl": rows("b", "c")},
        {"QuizTrain.jsonl": rows("a"), "QuizEval.jsonl": rows("b", "c")},
        {"train.jsonl": rows("a"), "held-out.jsonl": rows("b", "c")},
        {"one.jsonl": rows("b", "c", split="test") + rows("a", split="Train.")},
        {"train.jsonl": rows("a", key="name"), "test.jsonl": rows("b", "c", key="name")},
    ],
)
def test_ids_may_repeat_across_splits(serve, files):
    catalog = serve(files)
    assert served(catalog) == [("train", {"0": "a"}), ("test", {"test/0": "b", "1": "c"})]
    assert catalog.left_out == {}


def test_ids_may_repeat_across_the_subsets_in_a_file(serve):
    catalog = serve({"one.jsonl": rows("a", subset="easy") + rows("b", subset="hard")})
    assert served(catalog) == [("train", {"0": "a", "hard/0": "b"})]


def test_ids_may_repeat_across_shards(serve):
    files = {f"data/train-{n}-of-2.jsonl": rows(prompt) for n, prompt in enumerate("ab")}
    assert served(serve(files)) == [("train", {"0": "a", "data/train-1-of-2.jsonl/0": "b"})]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more.jsonl", rows("b", start=1, source="web")),
        ("more.jsonl", rows("a", "b")),
        ("extra/more.jsonl", rows("b", start=1)),
        ("more.toml", '[[tasks]]\nid = 1\nprompt = "b"'),
    ],
)
def test_a_file_beside_the_splits_is_served(serve, name, content):
    catalog = serve({"train.jsonl": rows("a"), name: content})
    assert (served(catalog), catalog.left_out) == ([("train", {"0": "a", "1": "b"})], {})


def test_a_copy_of_the_test_rows_does_not_get_into_training(serve, caplog):
    joined = rows("a", source="web") + rows("b", source="web")
    catalog = serve({"all.jsonl": joined, "train.jsonl": rows("a"), "test.jsonl": rows("b")})
    assert served(catalog) == [("train", {"0": "a"}), ("test", {"test/0": "b"})]
    assert "2 of the rows of" in caplog.text
    assert "all.jsonl" in caplog.text


@pytest.mark.parametrize(
    ("train", "test", "joined"),
    [
        (rows("a"), rows("b"), rows("a", "b")),
        ([{"prompt": "a"}], [{"prompt": "b"}], rows("a", "b")),
        ([{"prompt": "a"}], [{"prompt": "b"}], [{"prompt": p, "source": "web"} for p in "ab"]),
    ],
)
def test_a_copy_is_known_whatever_its_id(serve, train, test, joined):
    catalog = serve({"all.jsonl": joined, "train.jsonl": train, "test.jsonl": test})
    assert [list(tasks.values()) for _, tasks in served(catalog)] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [("tasks", "eval"), ("tasks", "heldout"), ("train", "tests"), ("train", "evals")],
)
def test_a_file_that_is_named_as_held_out_is_not_trained_on(serve, first, second):
    catalog = serve({f"{first}.jsonl": rows("a"), f"{second}.jsonl": rows("b", start=1)})
    assert served(catalog) == [("train", {"0": "a"}), ("test", {"1": "b"})]


@pytest.mark.parametrize(
    "train", [{"train.jsonl.zst": "x"}, {"train.xlsx": "x"}, {"tasks.jsonl": rows("a", timeout=3)}]
)
def test_the_test_split_does_not_stand_in_for_a_lost_file(serve, train):
    with pytest.raises(TaskFileError, match="No training row can be used"):
        serve({**train, "test.jsonl": rows("b")})


def test_settings_beside_the_tasks_are_no_broken_task(serve):
    assert serve({"train.jsonl": rows("a"), "rewards.toml": "format = 1"}).left_out == {}


def test_other_splits_are_served_under_their_own_names(serve):
    catalog = serve(
        {
            "train-0-of-1.jsonl": rows("a") + rows("d", start=3, split="test_hard"),
            "prompt-0-of-1.jsonl": rows("b", start=1),
            "dev-0-of-1.jsonl": rows("c", start=2),
        }
    )
    assert served(catalog)[0] == ("train", {"0": "a"})
    others = {"prompt": {"1": "b"}, "validation": {"2": "c"}, "test_hard": {"3": "d"}}
    assert dict(served(catalog)[1:]) == others


def test_a_name_that_only_sounds_like_a_split_is_none(serve):
    files = {"human-eval.jsonl": rows("a"), "latest.jsonl": rows("b", start=1)}
    assert served(serve(files)) == [("train", {"0": "a", "1": "b"})]


def test_files_that_give_no_tasks_are_named(serve, tmp_path, caplog):
    files = {"about.json": [{"licence": "MIT"}], "more.jsonl.zip": "x", "cut.json": "[{"}
    catalog = serve({"train.jsonl": rows("a"), "README.md": "", "pyproject.toml": "", **files})
    assert set(catalog.left_out) == {str(tmp_path / "more.jsonl.zip"), str(tmp_path / "cut.json")}
    assert f"holds no tasks: {tmp_path / 'about.json'}" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("t.jsonl", '{"id":0,"prompt":"a"}\n{"id": 1, "pro\n{"id":2,"prompt":"c"}', "valid JSON"),
        ("t.json", '[{"id":0,"prompt":"a"}, null, {"id":2,"prompt":"c"}]', "expected an object"),
        ("t.csv", "id,prompt\n0,a\n1,b,b\n2,c", "has 3 cells"),
        ("t.csv", "id,prompt\n0,a\n1,\n2,c", "is missing"),
        ("t.csv", "id,prompt\n0,a\n0,b\n2,c", "already the id of row 1"),
        ("t.csv", "id,prompt,split\n0,a\n1,b,trian\n2,c", "found 'trian'"),
    ],
)
def test_one_bad_row_is_named_and_the_rest_are_served(serve, name, content, reason):
    catalog = serve({name: content})
    assert served(catalog) == [("train", {"0": "a", "2": "c"})]
    (problem,) = catalog.left_out.values()
    assert f"{name}, row 2" in problem
    assert reason in problem
    with pytest.raises(TaskFileError, match=reason):  # since nobody would be told
        TaskSource(catalog.source.path).load(parse)


@pytest.mark.parametrize("train", ["[{", [{"id": 0, "question": "a"}]])
def test_the_test_split_does_not_stand_in_for_broken_training_rows(serve, train):
    with pytest.raises(TaskFileError, match=r"No training row can be used.*train\.jsonl"):
        serve({"train.jsonl": train, "test.jsonl": rows("b")})


def test_splits_hold_although_a_parser_forgets_them(serve):
    class Forgetful(Quiz):
        @classmethod
        def tasks(cls, query):
            return query.source.load(lambda row: Task(id=row.id, prompt=row.text("prompt")))

    catalog = serve({"train.jsonl": rows("a"), "test.jsonl": rows("b")}, Forgetful)
    assert served(catalog) == [("train", {"0": "a"}), ("test", {"test/0": "b"})]


def test_tasks_with_a_folder_each_take_the_split_of_the_folder_above(serve, tmp_path, caplog):
    class Folders(Quiz):
        @classmethod
        def tasks(cls, query):
            return query.source.load_folders(
                "task.toml", lambda row: Task(id=row.id, split=row.split, prompt=row.folder.name)
            )

    (tmp_path / "linked").symlink_to("test/b")
    catalog = serve({"train/test/task.toml": "", "test/b/task.toml": "", "a.jsonl": ""}, Folders)
    assert list(catalog.left_out) == [str(tmp_path / "linked")]
    assert str(tmp_path / "a.jsonl") in caplog.text
    assert served(catalog) == [("train", {"train/test": "test"}), ("test", {"test/b": "b"})]


def test_a_folder_of_no_known_format_is_refused_briefly_and_once(serve, caplog):
    content = [{"question": f"{n} + 1?", "choices": [n, n + 1]} for n in range(20)]
    with pytest.raises(
        TaskFileError, match=r"row 1 .* multiple-choice.* APPS or TACO needs"
    ) as raised:
        serve({"a.jsonl": content, "b.jsonl": content}, Coding)
    assert str(raised.value).count("multiple-choice") == 1
    assert "SWE-bench" not in str(raised.value)
    assert not caplog.text
