"""A damaged file is named, and the rest stays readable."""

import os
import random

import pytest

from benchmarks.made_up_episodes import EPISODES_A_DAY, STEPS, needle_of, write_episodes
from envserver.journal import Journal
from envserver.journal.records import Note
from envserver.lake import Filter, Lake, LakeError
from envserver.lake.store.files import Store
from envserver.lake.upkeep import keep_up
from tests.command_line import run_envserver
from tests.lake.contents import flip_bytes, ids_of, rows_in

DAMAGES = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "empty": lambda path: path.write_bytes(b""),
    "flipped": flip_bytes,
}


@pytest.fixture
def days(tmp_path):
    """The ids of two days. Tests damage the first."""
    starts = (0, EPISODES_A_DAY)
    ids = [write_episodes(tmp_path, range(start, start + 20)) for start in starts]
    with Lake(tmp_path) as lake:
        lake.compact()
    return ids


def first_file(data, table):
    return min(data.glob(f"lake/{table}/*/*"))


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("table", ["episodes", "steps", "index"])
def test_a_table_is_named_left_out_and_rebuilt(tmp_path, days, table, damage):
    whole = rows_in(tmp_path)
    DAMAGES[damage](path := first_file(tmp_path, table))
    with Lake(tmp_path) as lake:
        assert ids_of(lake.episodes()) == (days[1] if table == "episodes" else days[0] + days[1])
        assert len(lake.sql("FROM steps")) == STEPS * (20 if table == "steps" else 40)
        assert ids_of(lake.search(needle_of(EPISODES_A_DAY))) == days[1][:1]
        assert ids_of(lake.search(needle_of(0))) == (days[0][:1] if table == "index" else [])
        assert [str(path) in warning for warning in lake.warnings] == [True]
        assert lake.compact()["rebuilt"] == [str(path)]
    assert rows_in(tmp_path) == whole


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_records_are_named_and_never_deleted(tmp_path, days, damage):
    DAMAGES[damage](path := first_file(tmp_path, "records"))
    content = path.read_bytes()
    later = write_episodes(tmp_path, range(20, 22))
    with Lake(tmp_path) as lake:
        assert lake.compact()["damaged"] == [str(path)]
        assert ids_of(lake.episodes()) == days[0] + later + days[1]
        manifest = lake.export("kto", tmp_path / "out")
        assert (manifest["rows"], manifest["unreadable_episodes"]) == (22, 20)
        assert any(str(path) in warning for warning in lake.warnings)
    assert path.read_bytes() == content


def test_the_command_warns_and_answers(tmp_path, days):
    (path := first_file(tmp_path, "episodes")).write_text("not Parquet")
    (stray := tmp_path / "journal/20260101" / f"{days[0][0][:-1]}f.jsonl").write_text('"end"\n')
    result = run_envserver(tmp_path, "lake", "sql", "SELECT count(*) FROM episodes", "--csv")
    assert (result.returncode, result.stdout.split()[-1]) == (0, "20")
    assert f"{path} is damaged" in result.stderr
    assert f"{stray}, line 1: is damaged" in result.stderr


@pytest.mark.parametrize("table", ["episodes", "steps"])
def test_any_one_changed_byte_is_noticed(tmp_path, days, table):
    sound = (path := first_file(tmp_path, table)).read_bytes()
    for offset in random.Random(0).sample(range(len(sound)), 8):
        path.write_bytes(sound[:offset] + bytes([sound[offset] ^ 1]) + sound[offset + 1 :])
        with Lake(tmp_path) as lake:
            assert len(lake.sql(f"SELECT DISTINCT trajectory_id FROM {table}")) == 20
            assert str(path) in lake.warnings[0]


def test_pruning_rebuilds_first_and_so_sees_every_fork(lake, planted):
    Journal(planted.data).log_of(parent := planted.one("parent")).amend(Note(labels={"old": 1}))
    keep_up(planted.data, Store(str(planted.data / "lake")), 0)
    max(planted.data.glob("lake/episodes/*/*"), key=os.path.getsize).write_bytes(b"")
    assert lake.prune(Filter(labels={"old": 1}))["kept_for_forks"] == 1
    assert parent in ids_of(lake.episodes())


def test_pruning_says_what_it_could_not_delete(tmp_path, days):
    flip_bytes(path := first_file(tmp_path, "records"))
    with Lake(tmp_path) as lake:
        with pytest.raises(LakeError, match=f"are not.*{path.name}"):
            lake.prune(Filter(result="failed"))
        assert lake.prune(Filter(until="2026-01-02"))["episodes"] == 20
        assert not path.exists()
