"""What an environment keeps outside its files comes back after parking, a fork or a move."""

import functools
import random
import sqlite3
import threading
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, Field, PrivateAttr

from envserver import Score, Task, tool
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.environment.task import version_of
from envserver.episodes.errors import ResumeError
from envserver.episodes.execution.environment_state import load_state
from envserver.journal.records import Checkpoint
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset
from tests.office.test_own_tasks import write_task
from tests.sessions import SessionPlayer
from tests.sums import SUMS, Sums, Tally

CHANGES = {
    "new": lambda env: setattr(env, "extra", getattr(env, "extra", 0) + 1) or env.extra,
    "assigned": lambda env: setattr(env, "total", env.total + 1) or env.total,
    "appended": lambda env: env.items.append(0) or len(env.items),
    "nested": lambda env: env.box.queue.append(0) or len(env.box.queue),
    "drawn": lambda env: [*env.draws].index(env.dice.random()) + 1,
}


class Forgetful(Sums):
    def __init__(self):
        self.total, self.items, self.dice = 0, [], random.Random(1)
        self.draws = tuple(dice.random() for dice in [random.Random(1)] for _ in range(9))
        self.box = SimpleNamespace(queue=deque(), lock=threading.Lock(), owner=self, call=print)

    @tool
    def change(self, how: str) -> str:
        """Change an attribute, and say how often that has been done."""
        return str(CHANGES[how](self))


FORGETFUL = LoadedEnvironment("sums", Forgetful)


@pytest.mark.parametrize("how", CHANGES)
async def test_a_changed_attribute_comes_back(host, how):
    await host.start(FORGETFUL)
    first = await host.reset()
    await first.do("bash", command="echo a >> log")
    # The fork's files begin with that step's work, which a replay must not do twice.
    reset = {"snapshot": await first.session.snapshot(), "resume_key": "k"}
    player = await host.reset(**reset)
    assert await player.do("change", how=how) == "1"
    await player.session._episode.park()
    assert await player.do("change", how=how) == "2"
    fork = await host.reset(snapshot=await player.session.snapshot())
    assert await fork.do("change", how=how) == "3"
    await host.restart()
    player = await host.reset(**reset)
    assert await player.do("change", how=how) == "3"
    assert await player.do("bash", command="cat log") == "a\n"


async def test_a_replay_keeps_the_state_that_the_model_has_seen(host):
    class Drawing(Forgetful):
        @tool
        def draw(self) -> str:
            """Draw a number, and show the one before."""
            self.total += 1
            before, self.state.count = self.state.count, random.SystemRandom().getrandbits(40)
            return f"{before} {self.state.count}"

    await host.start(LoadedEnvironment("sums", Drawing))
    player = await host.reset()
    drawn = (await player.do("draw")).split()[1]
    await player.session._episode.park()
    assert (await player.do("draw")).split()[0] == drawn


async def test_attributes_that_stay_as_they_are_cost_no_replay(host):
    await host.start(FORGETFUL)
    player = await host.reset()
    await player.do("count")
    drawn = await player.do("bash", command="echo $RANDOM$RANDOM | tee drawn")
    await player.session._episode.park()
    assert await player.do("bash", command="cat drawn") == drawn


class Cached(Sums):
    """It hides what it changes where nothing looks for it."""

    @functools.cached_property
    def notes(self):
        return []

    @tool
    def note(self, text: str) -> str:
        """Add to the answer."""
        self.notes.append(text)
        return "Noted."

    async def verify(self, answer):
        return await super().verify(str(len(self.notes)))

    @classmethod
    async def solve(cls, task, agent):
        for _ in range(task.total):
            await agent.call("note", text="x")


class Kept(Cached):
    notes = None

    def __init__(self):
        self.notes = []


@pytest.mark.parametrize(("definition", "is_sound"), [(Cached, False), (Kept, True), (Sums, True)])
async def test_check_parks_and_forks_the_reference(host, definition, is_sound):
    await host.start(loaded := LoadedEnvironment("sums", definition), max_episodes=1)
    (audit,) = (await check_tasks(host.manager, loaded, [Reset(task_id="sum-2")])).audits
    if is_sound:
        assert "The reference solution, parked and forked half way" in audit.trials
        assert audit.rejection is None
    else:
        assert "parked and forked half way, earns 0, not 1" in audit.rejection.reason
    assert list(host.data.glob("snapshots/*")) == []


MOVABLE = '''
from pathlib import Path
from pydantic import BaseModel
from envserver import Environment, Score, Task, tool

class Count(BaseModel):
    calls: int = 0

class FileTask(Task):
    answers: Path

class Movable(Environment[FileTask]):
    @classmethod
    def tasks(cls, query):
        return [FileTask(id="sum-3", prompt="Count.", answers=Path(__file__).parent)]

    async def setup(self):
        self.state = Count()

    @tool
    def count(self) -> str:
        """Count."""
        self.state.calls += 1
        return f"{self.state.calls} {isinstance(self.state, Count)}"

    async def verify(self, answer):
        return Score(1)
'''


async def test_an_environments_folder_may_move(host, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "openenv.yaml").write_text("name: movable")
    (old / "environment.py").write_text(MOVABLE)
    await host.start(loaded := load_environment(str(old)))
    player = await host.reset(resume_key="k")
    await player.do("count")
    snapshot = await player.session.snapshot()
    versions = {
        task.id: loaded.catalog.version_of(task) for task in loaded.catalog.tasks(None, None)
    }
    TaskChoice().write_list(tmp_path / "sound.json", versions)

    new = old.rename(tmp_path / "new")
    await host.restart(load_environment(str(new), TaskChoice(str(tmp_path / "sound.json"))))
    for reset in ({"resume_key": "k"}, {"snapshot": snapshot}):
        assert await (await host.reset(**reset)).do("count") == "2 True"


def test_a_folder_of_office_tasks_may_move(tmp_path, monkeypatch):
    def has_version(source, version):
        catalog = load_environment("office", TaskChoice(str(source))).catalog
        return catalog.has_version(catalog.with_id("a"), version)

    write_task(tmp_path / "old/tasks/a")
    choice = TaskChoice(str(tmp_path / "old/tasks"))
    catalog = load_environment("office", choice).catalog
    version, of_first_release = (
        each(catalog.with_id("a")) for each in (catalog.version_of, version_of)
    )
    assert version != of_first_release
    assert has_version(choice.source, of_first_release)
    choice.write_list(tmp_path / "old/sound.json", {"a": version})

    new = (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    assert has_version("new/sound.json", version)
    (new / "tasks/a/answer.xlsx").write_bytes((new / "tasks/a/input.xlsx").read_bytes())
    assert not has_version(new / "tasks", version)


def test_a_state_class_may_move_to_another_module():
    def restored(name):
        environment = SUMS.definition()
        checkpoint = Checkpoint(state={"count": 2}, state_type=name)
        load_state(environment, SimpleNamespace(checkpoint=checkpoint))
        return environment.state

    unrelated = type("Tally", (BaseModel,), {"__module__": "elsewhere.counting"})
    assert restored("tests.old.counting.Tally") == Tally(count=2) != unrelated()
    with pytest.raises(ResumeError, match="no longer exists"):
        restored("tests.sums.Vanished")


@pytest.mark.parametrize("name", ["Move", "Result", "State"])
def test_a_state_class_is_not_taken_for_one_of_ours(name):
    def restored(stored):
        environment = SUMS.definition()
        checkpoint = Checkpoint(state={}, state_type=stored)
        load_state(environment, SimpleNamespace(checkpoint=checkpoint))
        return environment.state

    own = type(name, (BaseModel,), {"__module__": "board"})
    assert type(restored(f"board.{name}")) is own


def counting():
    total = 0

    def count():
        nonlocal total
        return (total := total + 1)

    return count


class Private(BaseModel):
    _total: int = PrivateAttr(0)


class Excluded(BaseModel):
    total: int = Field(0, exclude=True)


def add_one(owner, name):
    setattr(owner, name, getattr(owner, name) + 1)
    return getattr(owner, name)


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table notes (text)")
    return connection


HIDDEN_CHANGES = {
    "database": (
        "kept",
        database,
        lambda env: env.kept.execute("insert into notes values (1)").lastrowid,
    ),
    "generator": ("kept", lambda: (n for n in (1, 2)), lambda env: next(env.kept)),
    "closure": ("kept", counting, lambda env: env.kept()),
    "slot": ("slot", int, lambda env: add_one(env, "slot")),
    "private": ("state", Private, lambda env: add_one(env.state, "_total")),
    "excluded": ("state", Excluded, lambda env: add_one(env.state, "total")),
}


@pytest.mark.parametrize("how", HIDDEN_CHANGES)
async def test_a_change_that_is_hard_to_see_comes_back(host, how):
    name, make, change = HIDDEN_CHANGES[how]

    class Hiding(Sums):
        __slots__ = ("slot",)

        def __init__(self):
            setattr(self, name, make())

        async def setup(self):
            pass

        @tool
        def change(self) -> str:
            """Say how often it has been called."""
            return str(change(self))

    await host.start(LoadedEnvironment("sums", Hiding))
    player = await host.reset()
    assert await player.do("change") == "1"
    await player.session._episode.park()
    assert await player.do("change") == "2"


class FileTask(Task):
    data: Path


async def test_tasks_whose_files_have_one_name_share_no_set_up(host, tmp_path, monkeypatch):
    monkeypatch.setattr("envserver.episodes.starting.WORTH_SHARING_S", 0)
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "0.csv").write_text(split)

    class Files(Sums):
        @classmethod
        def tasks(cls, query):
            return [FileTask(id="0", prompt="Read.", data=tmp_path / query.split / "0.csv")]

        async def setup(self):
            await self.sandbox.write_file("data", self.task.data.read_text())

    await host.start(LoadedEnvironment("sums", Files))
    for split in ("train", "test"):
        player = await SessionPlayer(host.sessions).reset(split=split, seed=1)
        assert await player.do("bash", command="cat data") == split


async def test_one_play_does_not_show_that_a_reward_is_steady(host):
    class Timed(Sums):
        @classmethod
        def tasks(cls, query):
            return [t.model_copy(update={"reference_reward": 0.5}) for t in super().tasks(query)]

        async def verify(self, answer):
            return Score((await super().verify(answer)).reward * random.uniform(0.6, 1))

    await host.start(loaded := LoadedEnvironment("sums", Timed))
    report = await check_tasks(host.manager, loaded, [Reset(task_id="sum-2")], repeats=1)
    assert report.rejected == []
