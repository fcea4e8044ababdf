import contextlib

import pytest

from envserver.episodes.limits import Limits
from envserver.episodes.runtime import open_runtime


@pytest.fixture
async def start_runtime(tmp_path):
    """`await start_runtime(loaded, steps=3)` gives a real runtime whose data is in `tmp_path`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*environments, **limits):
            opening = open_runtime(environments, tmp_path / "data", "auto", Limits(**limits))
            return await stack.enter_async_context(opening)

        yield start
