"""The first release's programs run unchanged. Those that train are in `tests/training`."""

import re
import subprocess
import sys

import pytest

from tests.command_line import run_envserver, served, variables
from tests.release.released import released_source

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    return released_source(tmp_path / "source", "README.md", "docs", "examples")


def printed_by(data, *arguments, **more_variables):
    command, environment = [sys.executable, "-P", *arguments], variables(data, **more_variables)
    return subprocess.check_output(command, env=environment, text=True)


def first_block(page):
    return re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1]


def test_its_first_episode(source, tmp_path):
    assert printed_by(tmp_path, source / "examples/first_episode.py").endswith("Reward: 1.0\n")


def test_its_policy_gradient(source, tmp_path):
    example = [source / "examples/policy_gradient.py", "--level=1", "--updates=2", "--held-out=3"]
    assert "\nfirst-fit |" in printed_by(tmp_path, *example, OMP_NUM_THREADS="1")


def test_its_readme_and_its_own_client_play_on_a_default_server(source, release, tmp_path):
    pytest.importorskip("openenv")
    readme = first_block(source / "README.md")
    typed = (source / "examples/first_episode.py").read_text()
    with served(tmp_path / "data") as server:
        readme = readme.replace("http://localhost:8000", server.url)
        assert printed_by(tmp_path, "-c", readme).endswith("\n1.0\n")
        typed = typed.replace("CodingEnv()", f"CodingEnv({server.url!r})")
        assert printed_by(tmp_path, "-c", typed, **release).endswith("Reward: 1.0\n")


def test_its_scaffold_and_its_guides_environment_pass_the_check(source, release, tmp_path):
    data, folder = tmp_path / "data", tmp_path / "mine"
    assert run_envserver(data, "new", "mine", cwd=tmp_path, **release).returncode == 0
    assert run_envserver(data, "check", folder, "-n", 2, "--repeats", 1).returncode == 0
    (folder / "environment.py").write_text(first_block(source / "docs/environments.md"))
    assert run_envserver(data, "check", folder, "--repeats", 1).returncode == 0
