"""Runs, curricula and sessions on a large source parse only the rows that they play."""

import json
import pickle
import threading

import pytest

from envserver import Curriculum
from envserver.environment.loading import load_environment
from envserver.rollout import ChatModel, harness_sessions, rollouts
from envserver.tasks import index
from envserver.tasks.choice import TaskChoice
from envserver_client import large_splits, trl
from tests.command_line import served
from tests.episodes.restarting import Host
from tests.rollout.stand_in_model import StandInModel, completion
from tests.sessions import SessionPlayer

RIGHT = "def f(): return 1"
BAD = {"13", "14"}
GOOD = sorted({str(n) for n in range(10, 16)} - BAD)


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """The scan parses the first ten, so two rows of the test split fail only when asked for."""
    row = {"tests": "assert f() == 1", "solution": RIGHT, "note": "x" * 2**20, "split": "train"}
    rows = [row | {"id": n, "prompt": f"Task {n}.", "level": 1 + (n < 10)} for n in range(17)]
    for number in BAD:
        rows[int(number)]["tests"] = "assert f( =="
    rows[16]["level"] = 3
    path = tmp_path_factory.mktemp("large") / "tasks.json"
    path.write_text(json.dumps(rows))
    return path


@pytest.fixture(scope="module")
def url(tasks):
    with served(tasks.parent / "data", "coding", "--tasks", tasks, "--trust-tasks") as server:
        yield server.url


@pytest.fixture(autouse=True)
def a_few_tasks_are_too_many_to_list(monkeypatch):
    monkeypatch.setattr(large_splits, "TASKS_A_PAGE", 3)
    monkeypatch.setattr("envserver_client.trl.datasets.TASKS_A_PAGE", 3)
    monkeypatch.setattr("envserver_client.trl.datasets._ROWS_A_PART", 7)
    monkeypatch.delattr("envserver_client.server.Server.tasks")


@pytest.fixture
def parsed_in(monkeypatch):
    """The thread of each row that this process parses on demand."""
    threads, parse_row = [], index.parse_row
    monkeypatch.setattr(index, "CACHE_BYTES", 0)
    monkeypatch.setattr(
        index, "parse_row", lambda *a: threads.append(threading.current_thread()) or parse_row(*a)
    )
    return threads


async def test_a_run_skips_the_rows_of_no_use_and_can_be_continued(url, tmp_path, caplog):
    with StandInModel(lambda _: completion({"role": "assistant", "content": RIGHT})) as stand_in:
        model = ChatModel(stand_in.url, "m")
        for _ in range(2):
            played = rollouts("coding", model, url, level=1, group=2, progress=tmp_path / "run")
            groups = [[(each.task_id, each.reward) for each in group] async for group in played]
            assert sorted(groups) == [[(each, 1)] * 2 for each in GOOD]
        assert "were skipped (2)" in caplog.text
        assert len(stand_in.requests) == 2 * len(GOOD)

        drawn = rollouts("coding", model, url, curriculum=Curriculum(), count=10)
        ids = [group[0].task_id async for group in drawn]
        stand_in.shutdown()
    assert len(ids) == 10
    assert {*ids} <= {*GOOD}


@pytest.mark.slow
def test_a_curriculum_fills_a_data_set_with_usable_rows(url):
    rows = list(trl.dataset("coding", url, curriculum=Curriculum(), size=40))
    assert (len(rows), sorted({row["task_id"] for row in rows})) == (40, GOOD)
    assert all(f"Task {row['task_id']}." in row["prompt"][-1]["content"] for row in rows)


@pytest.mark.slow
def test_a_harness_session_finds_its_task_without_a_search(url, tasks, parsed_in, monkeypatch):
    monkeypatch.setenv("ENVSERVER_DATA", str(tasks.parent / "data"))
    prompt = pickle.loads(pickle.dumps(trl.dataset("coding", url)[12]["prompt"]))
    factory = harness_sessions("coding", url, "m", "command", command="true", tasks=tasks)()
    try:
        session = factory.create(prompt)
        assert (session._episode.start.task_id, len(parsed_in)) == ("12", 1)
        assert factory.create(json.loads(json.dumps(prompt)))._episode.start.task_id == "12"
    finally:
        factory.close()


async def test_a_fork_and_a_resume_parse_their_row_in_a_thread(tasks, tmp_path, parsed_in):
    loaded = load_environment("coding", TaskChoice(str(tasks), data=tmp_path, trusted=True))
    host, arguments = Host(tmp_path), {"task_id": "1", "resume_key": "key"}
    await host.start(loaded)
    try:
        parent = await SessionPlayer(host.sessions).reset(**arguments)
        for again in ({"snapshot": await parent.session.snapshot()}, arguments):
            await host.restart()
            loaded.catalog.with_id("2")  # which takes its place in the cache
            parsed_in.clear()
            player = await SessionPlayer(host.sessions).reset(**again)
            assert [each is threading.current_thread() for each in parsed_in] == [False]
            assert (await player.call("submit", answer=RIGHT)).reward == 1
    finally:
        await host.stop()
