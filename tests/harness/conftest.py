import asyncio
import contextlib
import json

import pytest

from envserver.environment.loading import load_environment
from envserver.llm.endpoint import Endpoint
from envserver.rollout.harness.definition import load_harnesses
from envserver.rollout.harness.library import make_openenv_importable
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset
from tests.harness.engine import KEY, Engine


def pytest_runtest_setup():
    make_openenv_importable()


@pytest.fixture
def tasks(tmp_path):
    row = {"id": "one", "prompt": "Return 1. $(touch x) `é`", "tests": "assert f() == 1"}
    (tmp_path / "tasks.json").write_text(json.dumps([row]))
    return tmp_path / "tasks.json"


@pytest.fixture
def start_engine():
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            stack.callback((engine := Engine(*arguments)).shutdown)
            return engine

        yield start


@pytest.fixture
def play(start_manager, tasks):
    from envserver.rollout.harness import capture, playing

    async def play(engine, command, fields=None, meanwhile=None, **limits):
        loaded = load_environment("coding", TaskChoice(str(tasks)))
        manager = await start_manager(loaded, **limits)
        harness = load_harnesses(["command"], command)[0].model_copy(update=fields)
        await playing.install(manager, [harness])
        endpoint = Endpoint(engine.url, KEY)
        recorder = capture.Capture(endpoint, "tiny", {}, manager.limits.steps)
        episode = await manager.open_episode(loaded, Reset())
        try:
            beside = [meanwhile(episode)] if meanwhile else []
            await asyncio.gather(playing.play(episode, harness, recorder), *beside)
        finally:
            await endpoint.close()
        return manager.journal.read(episode.start.trajectory_id)

    return play
