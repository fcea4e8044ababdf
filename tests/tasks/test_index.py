"""A large source is read through an index, and gives the same tasks as when it is read whole."""

import gzip
import itertools
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pyarrow.parquet
import pytest

from envserver import Environment, Score, Task, TaskFileError
from envserver.environment.catalog import Catalog
from envserver.environment.errors import UnknownTaskError
from envserver.tasks import files, index, scan, source
from envserver.tasks.choice import TaskChoice
from envserver.tasks.purity import is_pure
from envserver.tasks.rows import Row
from envserver_coding import Coding

SEEN, COUNTER, LEVELS = [], itertools.count(), {"easy": 1}


def parse(row):
    task_id = row.text("name") if "name" in row else row.id
    level = int(row.number("level")) if "level" in row else None
    if "bad" in (prompt := row.text("prompt")):
        raise row.error("prompt", "is bad")
    level = 9 if prompt == "odd" else level
    return Task(id=task_id, split=row.split, level=level, prompt=prompt)


def forgetful(row):
    return Task(id=row.id, prompt=row.text("prompt"), level=LEVELS.get("easy"))


def with_header(row):
    if not (row.folder / "header.h").exists() and "checker" in row:
        raise row.error("checker", "needs header.h")
    row.ignore("checker")
    return parse(row)


def collecting(row):
    SEEN.append(row.id)
    return parse(row)


def counting(row):
    return Task(id=str(next(COUNTER)), prompt=row.text("prompt"))


def calls_collecting(row):
    return collecting(row)


def drawing(row):
    return Task(id=row.id, split=row.split, prompt=str(random.SystemRandom().random()))


def environment(tasks):
    class Quiz(Environment[Task]):
        async def verify(self, answer):
            return Score(0)

    Quiz.tasks = staticmethod(tasks)
    return Quiz


QUIZ = environment(lambda query: query.source.load(parse))


def rows(count, start=0, **more):
    return [{"id": n, "prompt": f"Say é {n}.", **more} for n in range(start, start + count)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in content)
    match path.suffix:
        case ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
        case ".json":
            path.write_text(json.dumps({"data": content}, ensure_ascii=False, indent=1))
        case ".gz":
            path.write_bytes(gzip.compress(lines.encode()))
        case _:
            path.write_text(content if isinstance(content, str) else f"\ufeff{lines}")
    return path


@pytest.fixture(autouse=True)
def a_few_rows_are_many(monkeypatch):
    monkeypatch.setattr(source, "SMALL_ROWS", 3)
    monkeypatch.setattr(scan, "SAMPLED_TASKS", 2)
    monkeypatch.setattr(files, "_PIECE_BYTES", 101)


@pytest.fixture
def open_catalog(tmp_path):
    def open_it(path, definition=QUIZ, data=tmp_path / "data", only=None, **options):
        return Catalog(definition, TaskChoice(str(path), data=data, **options).open({}), only)

    return open_it


def everything(catalog):
    tasks = [(split, list(catalog.tasks(split))) for split in catalog.splits]
    return tasks, list(catalog.across_splits().items()), dict(catalog.left_out)


def mixed(dice, count):
    """Few ids and prompts, so that they clash in every way."""
    key = dice.choice(["id", "id", "name", "none"])
    return [
        {
            "prompt": dice.choice(["a", "b", "c", "d", "e", "f", "bad"]),
            key: dice.choice(["0", "1", "2", "3", "4", "5", "test/0", "test/1"]),
            "level": dice.choice([None, 1, 2]),
            "split": dice.choice([None] * 6 + ["train", "test", "extra", "tset"]),
        }
        for _ in range(count)
    ]


def test_any_source_gives_the_same_tasks_either_way(open_catalog, tmp_path, sample):
    compared = 0
    for seed in sample(range(600), 10):
        dice, folder = random.Random(seed), tmp_path / str(seed)
        for name in dice.sample(["train", "test", "all", "more"], dice.randint(1, 3)):
            ending = dice.choice(["jsonl", "json", "jsonl.gz", "parquet"])
            write(folder / f"{name}.{ending}", mixed(dice, 12))
        holdout = dice.choice([0, 0.4])
        try:
            whole = open_catalog(folder, data=None, holdout=holdout)
        except TaskFileError:
            with pytest.raises(TaskFileError, match="No training row"):
                open_catalog(folder, holdout=holdout)
            continue
        indexed = open_catalog(folder, holdout=holdout)
        assert (indexed.is_on_demand, whole.is_on_demand) == (True, False)
        (tasks, _, _), (expected, _, named) = everything(indexed), everything(whole)
        assert {split: each for split, each in tasks if each} == dict(expected), seed
        assert sorted(why for _, why in indexed.each_left_out()) == sorted(named.values()), seed
        compared += len(whole.across_splits())
    assert compared > 300


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.jsonl.gz", "t.parquet"])
def test_a_later_start_parses_only_the_rows_that_are_asked_for(
    open_catalog, tmp_path, monkeypatch, capsys, name
):
    path = write(tmp_path / name, rows(20, level=1) + rows(20, 20, level=2))
    open_catalog(path)
    assert "Indexing" in capsys.readouterr().err
    made, initialise = [], Row.__init__
    monkeypatch.setattr(Row, "__init__", lambda *given: made.append(initialise(*given)))

    catalog = open_catalog(path)
    assert (len(catalog.across_splits()), len(catalog.tasks(level=2)), made) == (40, 20, [])
    assert catalog.at(3, level=2) is catalog.with_id("23")
    assert catalog.with_id("23").prompt == "Say é 23."
    assert (len(made), capsys.readouterr().err) == (1, "")
    with pytest.raises(UnknownTaskError, match="another split or level"):
        catalog.with_id("23", level=1)
    with pytest.raises(UnknownTaskError, match="Choose from: 1, 2"):
        catalog.tasks(level=3)


def test_coding_tasks_have_the_same_versions_either_way(open_catalog, tmp_path):
    function = {"prompt": "Double n.", "tests": "assert double(1) == 2"}
    content = [function | {"note": n} for n in range(9)]
    content += [{"question_id": f"k{n}", "question": "Double n.", "gpt_difficulty": "hard",
                 "solution": "def double(n): return 2 * n", "test": "assert double(1) == 2"}
                for n in range(9)]  # fmt: skip
    cases = {"input": ["1"], "output": ["1"]}
    content += [{"name": f"c{n}", "description": "Echo.", "public_tests": cases} for n in range(9)]
    path = write(tmp_path / "t.jsonl", content)
    indexed, whole = (open_catalog(path, Coding, d, holdout=0.3) for d in (tmp_path / "d", None))
    assert indexed.is_on_demand
    assert everything(indexed) == everything(whole)
    assert (whole.with_id("k8").level, len(whole.across_splits())) == (3, 27)


def test_a_row_that_fails_late_is_named_remembered_and_replaced(open_catalog, tmp_path, caplog):
    path = write(tmp_path / "t.jsonl", rows(10) + rows(20, 10, prompt="bad") + rows(10, 30))
    first, second = open_catalog(path), open_catalog(path)
    assert first.left_out == {}
    played = [first.at(n).id for n in range(40)]
    assert played == [second.at(n).id for n in reversed(range(40))][::-1]
    assert played[:10] + played[30:] == [task.id for task in first.tasks()]
    assert len(set(played[10:30])) > 5
    assert f"Left out: 12. {path}, row 13 (line 13), field 'prompt': is bad" in caplog.text
    assert list(open_catalog(path).left_out) == [str(n) for n in range(10, 30)]
    with pytest.raises(UnknownTaskError, match="'12' is left out"):
        first.with_id("12")


def test_a_source_with_no_usable_row_is_refused_from_a_sample(open_catalog, tmp_path):
    with pytest.raises(TaskFileError, match="is bad"):
        open_catalog(write(tmp_path / "t.jsonl", rows(300, prompt="bad")))
    write(tmp_path / "set/train.jsonl", rows(300, prompt="bad"))
    write(tmp_path / "set/test.jsonl", rows(5, 300))
    with pytest.raises(TaskFileError, match="No training row can be used"):
        open_catalog(tmp_path / "set")


def test_usable_rows_behind_many_bad_ones_are_served(open_catalog, tmp_path):
    catalog = open_catalog(write(tmp_path / "t.jsonl", rows(250, prompt="bad") + rows(50, 250)))
    assert [task.id for task in catalog.tasks()] == [str(n) for n in range(250, 300)]


def test_a_file_that_comes_beside_the_source_later_is_noticed(open_catalog, tmp_path, capsys):
    path = write(tmp_path / "t.jsonl", rows(5) + rows(5, 5, checker="x"))
    definition = environment(lambda query: query.source.load(with_header))
    assert [len(open_catalog(path, definition).tasks()) for _ in range(2)] == [5, 5]
    (tmp_path / "header.h").touch()
    assert [len(open_catalog(path, definition).tasks()) for _ in range(2)] == [10, 10]
    assert capsys.readouterr().err.count("Later starts will reuse") == 2


def test_ids_in_a_column_of_the_parsers_choice_need_no_parsing(open_catalog, tmp_path, monkeypatch):
    path = write(tmp_path / "t.jsonl", [{"name": f"n{n}", "prompt": "p"} for n in range(30)])
    parsed, parse_row = [], scan.parse_row
    monkeypatch.setattr(scan, "parse_row", lambda *given: parsed.append(1) or parse_row(*given))
    catalog = open_catalog(path, holdout=0.5)
    assert len(parsed) < 5
    assert everything(catalog) == everything(open_catalog(path, data=None, holdout=0.5))


def test_damaged_files_and_descriptions_are_treated_as_in_a_small_folder(open_catalog, tmp_path):
    write(tmp_path / "set/a.jsonl", '{"id": "x", "prompt": "p"}\n{"id": \n' + '{"prompt": "q"}\n')
    write(tmp_path / "set/about.jsonl", [{"licence": "MIT"}])
    cut = write(tmp_path / "set/cut.json", rows(20, 100))
    cut.write_bytes(cut.read_bytes()[:-30])
    indexed = open_catalog(tmp_path / "set")
    assert everything(indexed) == everything(open_catalog(tmp_path / "set", data=None))
    assert (indexed.is_on_demand, len(indexed.tasks()), len(indexed.left_out)) == (True, 2, 2)


def test_a_changed_row_is_never_served_under_the_old_id(open_catalog, tmp_path):
    path = write(tmp_path / "t.jsonl", rows(9))
    running, before = open_catalog(path), path.stat()
    path.write_bytes(path.read_bytes().replace(b"5.", b"X."))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert running.with_id("4").prompt == "Say é 4."
    with pytest.raises(TaskFileError, match=r"row 6 .* has changed"):
        running.with_id("5")
    again = open_catalog(path)
    assert (again.with_id("5").prompt, again.left_out) == ("Say é X.", {})
    assert again.versions() != running.versions()


@pytest.mark.parametrize("what", ["rows", "holdout", "map", "code", "sqlite", "seal"])
def test_the_index_is_built_again(open_catalog, tmp_path, capsys, monkeypatch, what):
    code = tmp_path / f"parser_{what}.py"
    code.write_text(
        "from envserver import Task\ndef parse(row):\n"
        "    return Task(id=row.id, split=row.split, prompt=row.text('prompt'))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    definition = environment(lambda query: query.source.load(__import__(code.stem).parse))
    path = write(tmp_path / "t.jsonl", rows(9, other="x"))
    open_catalog(path, definition)
    options = {"holdout": {"holdout": 0.5}, "map": {"columns": {"prompt": "other"}}}.get(what, {})
    if what == "rows":
        write(path, rows(12))
    if what == "code":
        code.write_text(f"{code.read_text()}\n")
    for file in (tmp_path / "data/indexes").glob(f"*.{what}"):
        file.write_bytes(file.read_bytes()[:50])
    capsys.readouterr()
    catalog = open_catalog(path, definition, **options)
    assert "Indexing" in capsys.readouterr().err
    assert everything(catalog) == everything(open_catalog(path, definition, None, **options))


def test_one_builds_the_index_and_the_others_share_it(open_catalog, tmp_path, capsys):
    path = write(tmp_path / "t.jsonl", rows(300))
    with ThreadPoolExecutor(4) as pool:
        catalogs = list(pool.map(open_catalog, [path] * 4))
    assert [each.at(299).id for each in catalogs] == ["299"] * 4
    assert capsys.readouterr().err.count("Later starts will reuse") == 1


def test_the_index_of_a_source_that_has_gone_is_removed(open_catalog, tmp_path):
    open_catalog(old := write(tmp_path / "old.jsonl", rows(9)))
    old.unlink()
    open_catalog(write(tmp_path / "new.jsonl", rows(9)))
    assert len(list((tmp_path / "data/indexes").glob("*.sqlite"))) == 1


def test_a_level_that_the_sample_missed_is_right_after_a_restart(open_catalog, tmp_path):
    path = write(tmp_path / "t.jsonl", rows(9) + rows(1, 9, prompt="odd"))
    catalog = open_catalog(path)
    assert len(list(catalog.tasks())) == 9
    assert "next start" in catalog.left_out["9"]
    assert everything(open_catalog(path)) == everything(open_catalog(path, data=None))


def test_the_cache_is_bounded_in_bytes(open_catalog, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "CACHE_BYTES", 25_000)
    catalog = open_catalog(write(tmp_path / "t.jsonl", rows(9, prompt="x" * 10_000)))
    first, second, third = (catalog.at(n) for n in range(3))
    assert (catalog.at(2) is third, catalog.at(1) is second) == (True, True)
    assert catalog.at(0) is not first


def test_a_list_of_sound_tasks_holds_for_a_large_source(open_catalog, tmp_path):
    path = write(tmp_path / "t.jsonl", rows(9))
    whole = open_catalog(path, data=None)
    catalog = open_catalog(path, only={"2": whole.version_of(whole.with_id("2")), "3": "other"})
    assert (list(catalog.across_splits()), list(catalog.left_out)) == (["2"], ["3"])


@pytest.mark.parametrize(
    ("tasks", "is_on_demand"),
    [
        (lambda query: query.source.load(forgetful), True),
        (lambda query: query.source.load(parse)[::2], False),
        (lambda query: query.source.load(parse) + (), False),  # noqa: RUF005
        (lambda query: query.source.load(lambda row: Task(id=row.id, prompt=query.split)), False),
    ],
)
def test_an_authors_environment_gives_the_same_tasks(open_catalog, tmp_path, tasks, is_on_demand):
    path = write(tmp_path / "t.jsonl", rows(9))
    catalog = open_catalog(path, environment(tasks))
    assert everything(catalog) == everything(open_catalog(path, environment(tasks), None))
    assert catalog.is_on_demand == is_on_demand


def test_a_parser_with_side_effects_sees_each_row_once(open_catalog, tmp_path):
    assert list(map(is_pure, (parse, collecting, counting, calls_collecting))) == [1, 0, 0, 0]
    path = write(tmp_path / "t.jsonl", rows(9))
    open_catalog(path, environment(lambda query: query.source.load(collecting)))
    assert list(map(str, range(9))) == SEEN
    assert not open_catalog(path, environment(lambda q: q.source.load(drawing))).is_on_demand
