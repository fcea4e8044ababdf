import contextlib
import json
from pathlib import Path

import pytest

from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host
from envserver.wrappers.loading import load_any


@pytest.fixture(scope="session")
def data(images):
    """One for all tests, so that each set of packages is fetched and unpacked once."""
    return images.folder.parent / "wrappers-data"


@pytest.fixture
async def wrap(data, tmp_path, monkeypatch):
    """`await wrap(address, rows)` gives a real manager and the environment. Samples are at hand."""
    monkeypatch.chdir(Path(__file__).with_name("samples"))
    async with contextlib.AsyncExitStack() as stack:

        async def wrap(address, rows=(), **limits):
            (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
            choice = TaskChoice(str(file), trusted=True) if rows else None
            loaded = load_any(address, choice, Host(data))
            opening = open_manager([loaded], data, "auto", Limits(**limits))
            return await stack.enter_async_context(opening), loaded

        yield wrap
