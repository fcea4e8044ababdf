import contextlib

import pytest

from envserver.episodes.limits import Limits
from envserver.episodes.runtime import open_runtime


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow; `make test ALL=1` runs it")


@pytest.fixture
async def start_runtime(tmp_path):
    """`await start_runtime(loaded, steps=3)` gives a real runtime whose data is in `tmp_path`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*environments, **limits):
            opening = open_runtime(environments, tmp_path / "data", "auto", Limits(**limits))
            return await stack.enter_async_context(opening)

        yield start
