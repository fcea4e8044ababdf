"""Episodes move from the journal to Parquet, and nothing about them changes."""

import json
import re
import shutil
import threading
from pathlib import Path

import duckdb
import pytest

from benchmarks.made_up_episodes import EPISODES_A_DAY, write_episodes
from envserver.journal import Journal
from envserver.journal.records import Note
from envserver.lake import Filter, Lake, LakeError
from envserver.lake.location import open_journal
from envserver.lake.store.files import Store
from envserver.lake.store.schema import SCHEMAS
from envserver.lake.upkeep import keep_up
from envserver_client import Env, EpisodeLostError
from tests.command_line import run_envserver, served
from tests.lake.contents import ids_of, rows_in, stored
from tests.lake.planted import RIGHT, bash, go_on, play, write, write_tasks
from tests.leftovers import wait_for

FORMAT_1 = Path(__file__).with_name("lake-format-1")


def test_moving_changes_no_row_no_record_and_no_file(planted):
    before = rows_in(planted.data), stored(planted.data, planted.every_id)
    assert ids_of(before[0][0]) == planted.every_id
    with Lake(planted.data) as lake:
        assert lake.compact()["moved"] == len(planted.every_id)
    assert not [*planted.data.glob("journal/*/*"), *planted.data.glob("blobs/*/*")]
    assert (rows_in(planted.data), stored(planted.data, planted.every_id)) == before
    assert (planted.data / "lake").stat().st_mode & 0o777 == 0o700


def test_a_large_output_and_a_file_are_kept_once(lake, planted):
    blobs = [path.read_text() for path in planted.data.glob("lake/blobs/*/*")]
    assert blobs.count("".join(f"{n}\n" for n in range(1, 5001))) == 1
    assert blobs.count(RIGHT) == 1


def test_duckdb_reads_the_files_directly(lake, planted):
    files = planted.data / "lake"
    query = f"SELECT count(*) FROM '{files}/episodes/*/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(len(planted.every_id),)]
    query = f"SELECT trajectory_id FROM '{files}/steps/*/*.parquet' WHERE tool_name = 'fly'"
    assert duckdb.sql(query).fetchall() == [(planted.one("long output"),)]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["episodes", "steps", "records"])
def test_pandas_and_datasets_read_the_files_directly(lake, planted, table, tmp_path):
    import datasets
    import pandas

    frame = pandas.read_parquet(planted.data / "lake" / table)
    files = [str(path) for path in planted.data.glob(f"lake/{table}/*/*")]
    rows = datasets.Dataset.from_parquet(files, cache_dir=str(tmp_path / "cache"))
    assert sorted(set(frame["trajectory_id"])) == planted.every_id
    assert list(rows["trajectory_id"]) == list(frame["trajectory_id"])


def test_every_column_is_documented():
    page = (Path(__file__).parents[2] / "docs/lake-format.md").read_text()
    for table, schema in SCHEMAS.items():
        section = page.partition(f"### `{table}`")[2].partition("\n#")[0]
        assert set(schema.names) <= set(re.findall(r"`(\w+)`", section)), table


def test_a_lake_of_format_1_opens_whole(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "lake")
    episodes, steps = rows_in(tmp_path)
    assert [(row["task_id"], row["reward"], len(row["grades"])) for row in episodes] == [
        ("forked", 0, 2),
        ("forked", 1, 2),
    ]
    assert [row["tool_name"] for row in steps] == ["bash", *["write_file", "submit"] * 2]
    assert stored(tmp_path, ids_of(episodes))[1][1].startswith(RIGHT.encode())
    with Lake(tmp_path) as lake:
        assert ids_of(lake.search("SHARED STEP")) == ids_of(episodes[:1])
        assert lake.export("dpo", tmp_path / "pairs", pairs="forks")["rows"] == 1
        assert lake.compact()["rebuilt"] == []
    assert rows_in(tmp_path) == [episodes, steps]


def test_a_newer_format_is_refused_by_its_number(lake, planted):
    (planted.data / "lake/format.json").write_text('{"format": 2}')
    for use in (lake.compact, lake.episodes, lambda: Lake(planted.data)):
        with pytest.raises(LakeError, match=r"format 2.*Upgrade envserver"):
            use()


def test_a_note_after_the_move_is_added_and_doubles_nothing(lake, planted):
    noted = planted.one("original")
    Journal(planted.data).log_of(noted).amend(Note(labels={"reviewed": True}))
    store = Store(str(planted.data / "lake"))
    for settle in (lambda: None, lambda: keep_up(planted.data, store, 0), lake.compact):
        settle()
        assert ids_of(lake.episodes(Filter(labels={"reviewed": True}))) == [noted]
        assert ids_of(lake.episodes()) == planted.every_id
        assert len(lake.sql(f"FROM steps WHERE trajectory_id = '{noted}'")) == 2
        assert open_journal(planted.data).read(noted).labels["model"] == "small"
    assert len(list(planted.data.glob("lake/episodes/*/*"))) == 1


def test_each_day_is_a_partition_and_small_files_are_merged(tmp_path):
    ids = []
    for start in range(EPISODES_A_DAY - 20, EPISODES_A_DAY + 20):
        ids += write_episodes(tmp_path, range(start, start + 1))
        keep_up(tmp_path, Store(str(tmp_path / "lake")), 0)
    assert 2 <= len(list(tmp_path.glob("lake/steps/*/*"))) < 16
    with Lake(tmp_path) as lake:
        assert lake.compact()["segments"] == 2
        assert ids_of(lake.episodes()) == ids
    days = sorted(path.parent.name for path in tmp_path.glob("lake/steps/*/*"))
    assert days == ["day=2026-01-01", "day=2026-01-02"]


@pytest.mark.slow
def test_a_query_sees_each_episode_at_once_while_two_servers_write(tmp_path):
    data, options = tmp_path / "data", ["coding", "--tasks", write_tasks(tmp_path / "tasks.json")]
    options += ["--limit=lake_s=0.2"]
    stop = threading.Event()

    def keep_compacting():
        with Lake(data) as other:
            while not stop.wait(0.1):
                other.compact()

    with (
        served(data, *options) as first,
        served(data, *options) as second,
        Env(first.url) as one,
        Env(second.url) as two,
        Lake(data) as lake,
    ):
        (compacting := threading.Thread(target=keep_compacting)).start()
        try:
            played = []
            for env in [one, two] * 10:
                played.append(play(env, "easy", write(f"{RIGHT}# {len(played)}")))
                assert ids_of(lake.episodes()) == played
                assert lake.sql("SELECT count(*) AS n FROM steps") == [{"n": 2 * len(played)}]
        finally:
            stop.set()
            compacting.join()
        one.reset(task_id="easy")
        assert ids_of(lake.episodes()) == played
        assert lake.warnings == []
    assert len(set(stored(data, played)[1])) == 20


def test_a_server_moves_episodes_and_can_still_resume_annotate_and_fork_them(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    reset = {"task_id": "easy", "resume_key": "a key"}
    with served(data, "coding", "--tasks", tasks, "--limit=lake_s=0.2") as server:
        with Env(server.url) as env:
            start = env.reset(**reset)
            env.call("bash", command="echo 1 > first")
            snapshot = env.snapshot()
            parent = go_on(env, start, write(RIGHT))
            moved = play(env, "easy", bash("seq 5000"), write(RIGHT))
            wait_for(lambda: not Journal(data).has(moved))
            env.annotate(labels={"late": 1})
            with Lake(data) as lake:
                lake.compact()
                assert ids_of(lake.episodes(Filter(labels={"late": 1}))) == [moved]
            with Lake(tmp_path / "another machine's", data / "lake") as other:
                assert other.prune(Filter(task="easy"), dry_run=True)["episodes"] == 1
            assert Journal(data).has(parent)
            fork = env.reset(snapshot=snapshot)
            assert len(fork.metadata["history"]) == 1
            assert env.call("bash", command="cat first").text.startswith("1")
        with Env(server.url) as env:
            again = env.reset(**reset)
            assert (again.done, again.reward, len(again.metadata["history"])) == (True, 1, 3)
    shown = json.loads(run_envserver(data, "show", moved[:-3], "--json").stdout)
    assert shown["labels"]["late"] == 1
    assert run_envserver(data, "replay", moved, "--tasks", tasks).returncode == 0


def test_a_pruned_episode_cannot_be_resumed(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    with served(data, "coding", "--tasks", tasks) as server:
        with Env(server.url) as env:
            go_on(env, env.reset(task_id="easy", resume_key="a key"), write(RIGHT))
        with Lake(data) as lake:
            wait_for(lambda: lake.prune(Filter(task="easy"))["episodes"])
        with Env(server.url) as env, pytest.raises(EpisodeLostError, match="has been deleted"):
            env.reset(task_id="easy", resume_key="a key")


def test_pruning_takes_the_episodes_and_only_their_own_blobs(lake, planted):
    doomed = Filter(task="plain/0")
    kept = sorted(set(planted.every_id) - set(ids_of(lake.episodes(doomed))))
    before = stored(planted.data, kept)
    assert lake.prune(doomed, dry_run=True)["episodes"] == 9
    assert ids_of(lake.episodes()) == planted.every_id
    assert lake.prune(doomed)["blob_bytes"] > 20_000
    assert ids_of(lake.episodes()) == kept
    assert stored(planted.data, kept) == before
    assert lake.search("4999") == []
    for everything in (Filter(), Filter(where=""), None):
        with pytest.raises(LakeError, match="Say which episodes"):
            lake.prune(everything)


def test_a_parent_stays_as_long_as_a_fork_does(lake, planted):
    done = lake.prune(Filter(task="forked", result="failed"))
    assert (done["episodes"], done["kept_for_forks"]) == (1, 1)
    assert len(open_journal(planted.data).read(planted.ids["forks"][0]).steps) == 3
    assert lake.prune(Filter(task="forked"))["episodes"] == 4
    assert lake.prune(Filter(until="30d"))["episodes"] == 0


def test_a_data_folder_keeps_to_the_lake_that_it_was_given(planted, tmp_path):
    first, second = tmp_path / "it's a [lake]*", tmp_path / "second"
    assert run_envserver(planted.data, "lake", "compact", "--lake", first).returncode == 0
    assert ids_of(rows_in(planted.data)[0]) == planted.every_id
    assert rows_in(tmp_path / "nothing", first) == rows_in(planted.data)
    refused = run_envserver(planted.data, "run", "coding", "-n1", "--lake", second)
    assert refused.returncode == 2
    assert f"have moved to {first}" in " ".join(refused.stderr.split())
    with pytest.raises(LakeError, match="Is --data right"):
        Lake(tmp_path / "nothing")
