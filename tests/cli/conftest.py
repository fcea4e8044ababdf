import functools
import json

import pytest

from tests.command_line import run_envserver

DOUBLE = {
    "id": "double",
    "prompt": "Write double(n).",
    "tests": "assert double(4) == 8",
    "solution": "def double(n):\n    return 2 * n\n",
}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def envserver(data):
    return functools.partial(run_envserver, data)


@pytest.fixture
def task_file(tmp_path):
    """Writes a row for each set of changes to a sound task."""

    def write(*changes):
        path = tmp_path / "my tasks.jsonl"
        path.write_text("".join(json.dumps(DOUBLE | change) + "\n" for change in changes))
        return path

    return write
