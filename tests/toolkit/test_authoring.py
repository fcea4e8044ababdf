"""An author gets the standard tools from one base class, as docs/toolkit.md shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from envserver.environment.loading import load_environment
from envserver_client import Env
from tests.command_line import run_envserver, served
from tests.scaffolds import scaffold

PAGE = Path(__file__).parents[2] / "docs/toolkit.md"
USUAL_TOOLS = ["bash", "read_file", "write_file", "edit_file", "terminal", "submit"]


@pytest.fixture
def folder(tmp_path):
    folder = scaffold(tmp_path / "sorter")
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    (folder / "environment.py").write_text(code)
    return folder


def test_the_pages_environment_plays_with_the_standard_tools(folder, tmp_path):
    with served(tmp_path / "data", folder) as server, Env(server.url) as env:
        assert [tool.name for tool in env.tools()] == USUAL_TOOLS
        env.reset()
        env.call("write_file", path="sort.sh", content="sort -r\n")
        env.call("edit_file", path="sort.sh", old="-r", new="-n")
        assert env.call("read_file", path="sort.sh").result.text == "sort -n\n"
        env.call("bash", command="numbers='10 9'")
        tried = env.call("bash", command=r"printf '%s\n' $numbers | sh sort.sh")
        assert tried.result.text == "9\n10\n"
        assert "42" in env.call("terminal", input="echo $((6 * 7))", wait_s=20).result.text
        assert env.call("submit").reward == 1

        for wrong in ("sort", "sort -n; sleep 600"):
            env.reset()
            env.call("write_file", path="sort.sh", content=wrong)
            assert env.call("submit").reward == 0


def test_the_pages_environment_passes_the_check_with_the_common_cheats(folder, tmp_path):
    checked = run_envserver(tmp_path / "data", "check", folder, "--repeats=1")
    assert (checked.returncode, "1 valid, 0 rejected" in checked.stdout) == (0, True)


@pytest.mark.parametrize("name", ["mine", "standard_tools", "question", "none"])
def test_a_new_environment_of_any_name_has_the_standard_tools(tmp_path, name):
    assert list(load_environment(str(scaffold(tmp_path / name))).tools) == USUAL_TOOLS


def test_the_terminals_library_is_not_loaded_until_the_tool_is_called():
    program = "import sys, envserver_coding, envserver.toolkit; print('pyte' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
