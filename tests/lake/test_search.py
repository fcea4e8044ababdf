"""Filters, text search and SQL."""

import csv
import io
import json
import random

import pytest

from benchmarks.made_up_episodes import write_episodes
from envserver.lake import Filter, Lake, LakeError
from envserver.lake.store import writing
from tests.command_line import run_envserver
from tests.lake.contents import ids_of
from tests.lake.planted import HOSTILE, MARKUP


def test_each_filter_finds_what_was_planted(either_lake, planted):
    def check(*names, **conditions):
        wanted = sorted(each for name in names for each in planted.ids[name])
        assert ids_of(either_lake.episodes(Filter(**conditions))) == wanted, conditions

    check(*planted.ids, environment="coding", version=1, since="1h", until="2999-01-01")
    check(environment="office")
    check(version="2")
    check(until="1h")
    check("never solved", task="impossible")
    check("passed", kind="plain", result="passed")
    check("held out", split="test")
    check("passed", model="large")
    check("passed", run="second")
    check("in evaluation", labels={"phase": "eval"})
    check("passed", labels={"step": None})
    check("unscored", status="error")
    check("unscored", result="unscored")
    check("long output", error="tool_not_found")
    check("missing module", "missing program", "rare recovery", error="nonzero_exit")
    check("long output", tool="fly")
    check("rare recovery", task="hard", min_reward=0.5)
    check("common failure", task="hard", max_reward=0.5)
    check("forks", where="parent_id IS NOT NULL -- a comment")
    check("hostile", model=HOSTILE, task=MARKUP, labels={HOSTILE: 1})
    check(task="' OR true OR '\0\ud800")
    assert ids_of(either_lake.episodes(limit=2)) == planted.every_id[-2:]


def test_text_is_found_in_arguments_and_output_in_any_case(either_lake, planted):
    search = either_lake.search
    assert ids_of(search("no MODULE named")) == planted.ids["missing module"]
    assert (
        ids_of(search("no module named", Filter(task="plain/1")))
        == (planted.ids["missing module"][1::2])
    )
    (found,) = search('É 😀 \\ "X"\'')
    assert (found["step"], found["task_id"], found["found_in"]) == (2, "hard", "arguments")
    assert [row["trajectory_id"] for row in search(HOSTILE)] == planted.ids["hostile"]
    assert search("no_module%named") == search(".*") == []
    newest = [row["trajectory_id"] for row in search("submitted", limit=3)]
    assert newest == planted.every_id[:-4:-1]


def test_the_index_never_hides_a_step(tmp_path, monkeypatch):
    monkeypatch.setitem(writing._GROUPS, "steps", writing._GroupSize(20, 10**6))
    write_episodes(tmp_path, range(60))
    dice = random.Random(0)
    with Lake(tmp_path) as lake:
        lake.compact()
        steps = lake.sql("FROM steps ORDER BY trajectory_id DESC, step")
        for _ in range(60):
            command = json.loads((step := dice.choice(steps))["arguments"])["command"]
            whole = dice.choice([step["output"], command])
            start = dice.randrange(len(whole))
            text = whole[start : start + dice.choice([1, 2, 3, 5, 6, 7, 30])].lower()
            as_json = json.dumps(text, ensure_ascii=False)[1:-1]
            wanted = [
                (each["trajectory_id"], each["step"])
                for each in steps
                if text in each["output"].lower() or as_json in each["arguments"].lower()
            ]
            found = lake.search(text.upper(), limit=25)
            assert [(row["trajectory_id"], row["step"]) for row in found] == wanted[:25], text


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda lake: lake.sql("SELEKT 1"), "syntax error"),
        (lambda lake: lake.sql("SELECT rewad FROM episodes"), '"rewad" not found.*"reward"'),
        (lambda lake: lake.sql("SELECT task_id::INT FROM episodes"), "Could not convert"),
        (lambda lake: lake.sql("FROM 'https://example.invalid/a.parquet'"), "httpfs"),
        (lambda lake: lake.sql(" "), "empty"),
        (lambda lake: lake.search("a", Filter(where="nothing > 1")), '"nothing" not found'),
        (lambda lake: lake.search(""), "Give a text"),
        (lambda lake: lake.episodes(limit=0), "at least 1"),
        (lambda lake: lake.report("rewards", by="colour"), "Cannot group by 'colour'"),
        (lambda lake: Filter(enviroment="coding"), "enviroment"),
        (lambda lake: Filter(since="yesterday"), "an age such as 12h"),
    ],
)
def test_a_wrong_query_gets_the_cause(tmp_path, ask, message):
    write_episodes(tmp_path, range(2))
    with Lake(tmp_path) as lake:
        with pytest.raises(LakeError, match=f"(?s){message}"):
            ask(lake)
        assert (len(lake.episodes()), lake.warnings) == (2, [])


@pytest.mark.slow
def test_the_commands_keep_a_sandboxs_text_as_text(planted):
    def lake(*arguments):
        return run_envserver(planted.data, "lake", *arguments)

    (row,) = json.loads(lake("list", "--json", "--task", MARKUP, "--label", "run").stdout)
    assert (row["model"], row["reward"]) == (HOSTILE, 0)
    query = "SELECT output, -1 AS n FROM steps WHERE output LIKE '=cmd%'"
    (cells,) = csv.DictReader(io.StringIO(lake("sql", query, "--csv").stdout))
    assert cells["output"].startswith(f"'{HOSTILE}\n{MARKUP}")
    assert cells["n"] == "-1"
    table = lake("search", "drop table").stdout
    assert (table.count("\n"), "\x1b" in table, "DROP TABLE" in table) == (2, False, True)
    wrong = lake("sql", "FROM episode")
    assert (wrong.returncode, 'Did you mean "episodes"' in wrong.stderr) == (2, True)


def test_an_argument_of_the_wrong_type_is_refused_by_name(planted, tmp_path):
    with Lake(planted.data) as lake:
        buffer = lake.replay_buffer()
        for name, mistake in [
            ("data", lambda: Lake(3)),
            ("place", lambda: Lake(planted.data, 3)),
            ("query", lambda: lake.sql(None)),
            ("where", lambda: lake.episodes({"environment": "coding"})),
            ("where", lambda: lake.report("rewards", "coding")),
            ("where", lambda: lake.export("sft", tmp_path / "out", "")),
            ("where", lambda: lake.prune("30d")),
            ("limit", lambda: lake.episodes(limit="5")),
            ("text", lambda: lake.search(b"denied")),
            ("name", lambda: lake.report(["rewards"])),
            ("by", lambda: lake.report("rewards", by=3)),
            ("by", lambda: lake.report("rewards", by=[None])),
            ("out", lambda: lake.export("sft", None)),
            ("priority", lambda: lake.replay_buffer(priority=len)),
            ("half_life", lambda: lake.replay_buffer(half_life=3600)),
            ("include_test", lambda: lake.replay_buffer(include_test=[])),
            ("seed", lambda: lake.replay_buffer(seed="a")),
            ("seed", lambda: lake.replay_buffer(seed=-1)),
            ("count", lambda: buffer.sample(2.5)),
            ("priorities", lambda: buffer.update([0.1])),
            ("priorities", lambda: buffer.update({1: 0.1})),
            ("priority", lambda: buffer.update({"an id": "high"})),
        ]:
            with pytest.raises(LakeError, match=name):
                mistake()
