"""SIGKILL at random points of moving, compaction and pruning."""

import multiprocessing
import os
import random
import shutil
import signal
import sys

import duckdb
import pytest

from benchmarks.made_up_episodes import EPISODES_A_DAY, write_episodes
from envserver.journal import Journal
from envserver.journal.records import Note
from envserver.lake import Filter, Lake
from envserver.lake.store.files import Store
from envserver.lake.upkeep import keep_up
from tests.lake.contents import ids_of, rows_in, stored

pytestmark = pytest.mark.slow
KILLS = 30
DOOMED = Filter(result="failed")
# The lines that publish and delete, and those that call them.
WRITERS = ("objects.py", "files.py", "moving.py", "writing.py", "compaction.py", "log.py")
CHANGES = ("publish", "delete", "remove_unless_amended", "drop", "write_segment", "rewrite")


def work_until(data, work, fatal_line, lines):
    def count(frame, event, _):
        if event == "line":
            lines.value += 1
            if lines.value == fatal_line:
                os.kill(os.getpid(), signal.SIGKILL)
        return count

    def watch(frame, *_):
        is_ours = frame.f_code.co_filename.endswith(WRITERS)
        return count if is_ours and frame.f_code.co_name in CHANGES else None

    with Lake(data) as lake:
        sys.settrace(watch)
        lake.compact() if work == "compact" else lake.prune(DOOMED)


def run_until(data, work, fatal_line=0):
    """Gives how many of those lines it ran."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["envserver.lake.lake", "pandas", __name__])
    lines = context.RawValue("i")
    process = context.Process(target=work_until, args=(data, work, fatal_line, lines))
    process.start()
    process.join()
    assert process.exitcode == (-signal.SIGKILL if fatal_line else 0)
    return lines.value


@pytest.fixture
def untidy(tmp_path):
    """Two days in six segments, with episodes that are stored twice, and more in the journal."""
    data, ids = tmp_path / "untidy", []
    for start in range(EPISODES_A_DAY - 12, EPISODES_A_DAY + 12, 4):
        keep_up(data, Store(str(data / "lake")), 0)
        ids += write_episodes(data, range(start, start + 4))
        Journal(data).log_of(ids[len(ids) // 3]).amend(Note(labels={"noted": start}))
    return data


@pytest.mark.parametrize("work", ["compact", "prune"])
def test_a_kill_loses_and_doubles_nothing(untidy, tmp_path, work, sample):
    episodes, steps = rows_in(untidy)
    kept = ids_of(row for row in episodes if work == "compact" or row["result"] == "passed")
    records = stored(untidy, kept)
    assert 0 < len(kept) <= len(episodes) == 24

    def of(wanted, rows):
        return [row for row in rows if row["trajectory_id"] in wanted]

    lines = run_until(shutil.copytree(untidy, tmp_path / "whole"), work)
    for fatal_line in sample(random.Random(0).sample(range(1, lines), KILLS), 4):
        data = shutil.copytree(untidy, tmp_path / str(fatal_line))
        run_until(data, work, fatal_line)
        found = rows_in(data)
        left = set(ids_of(found[0]))
        assert left >= set(kept), fatal_line
        assert found == [of(left, episodes), of(left, steps)], fatal_line

        with Lake(data) as lake:
            if work == "prune":
                lake.prune(DOOMED)
            assert lake.compact()["damaged"] == []
        for table in ("episodes", "records"):
            query = f"SELECT trajectory_id FROM '{data}/lake/{table}/*/*.parquet' ORDER BY 1"
            assert [each for (each,) in duckdb.sql(query).fetchall()] == kept, fatal_line
        assert stored(data, kept) == records, fatal_line
        assert not [*data.glob("journal/*/*"), *data.glob("lake/.unfinished/*")]
