import contextlib
import json

import pytest

from envserver.rollout.harness.library import make_openenv_importable
from tests.harness.engine import Engine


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
