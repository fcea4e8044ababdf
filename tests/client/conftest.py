import subprocess
import sys
import textwrap

import pytest

from tests.command_line import served, variables


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with served(tmp_path_factory.mktemp("data"), "coding") as server:
        yield server.url


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start_python(data):
    """Runs a user's program, whose private server keeps its data in `data`."""
    processes = []

    def start(program, **more_variables):
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", textwrap.dedent(program)],
            env=variables(data, **more_variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
