"""What an environment keeps outside its files comes back after parking, a fork or a move."""

import functools
import random
import threading
from collections import deque
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from envserver import tool
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.environment.task import has_version, version_of
from envserver.episodes.errors import ResumeError
from envserver.episodes.execution.environment_state import load_state
from envserver.journal.records import Checkpoint
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset
from tests.office.test_own_tasks import write_task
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
        return [FileTask(id="sum-3", prompt="Count.", answers=Path(__file__))]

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
    versions = {task.id: version_of(task) for task in loaded.catalog.tasks(None, None)}
    TaskChoice().write_list(tmp_path / "sound.json", versions)

    new = old.rename(tmp_path / "new")
    await host.restart(load_environment(str(new), TaskChoice(str(tmp_path / "sound.json"))))
    for reset in ({"resume_key": "k"}, {"snapshot": snapshot}):
        assert await (await host.reset(**reset)).do("count") == "2 True"


def test_a_folder_of_office_tasks_may_move(tmp_path, monkeypatch):
    def task_in(source):
        return load_environment("office", TaskChoice(str(source))).catalog.with_id("a", None, None)

    write_task(tmp_path / "old/tasks/a")
    task = task_in(tmp_path / "old/tasks")
    version = version_of(task)
    assert has_version(task, version_of(task, whole_paths=True))
    TaskChoice(str(tmp_path / "old/tasks")).write_list(tmp_path / "old/sound.json", {"a": version})

    (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    assert has_version(task_in("new/sound.json"), version)
    (tmp_path / "new/tasks/a/answer.xlsx").write_bytes(
        task_in("new/tasks").cases[0][0].read_bytes()
    )
    assert not has_version(task_in(tmp_path / "new/tasks"), version)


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
