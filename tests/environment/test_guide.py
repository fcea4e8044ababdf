import re
import shlex

from tests.command_line import run_envserver, served
from tests.guide import GUIDE, guides_code, install_sums

SOUND = "2 tasks checked: 2 valid, 0 rejected.\n"


def test_the_guides_commands_work_on_its_code(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # the training tests put a `sums` there
    lines = re.search(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1].splitlines()
    new, check, serve, push = (shlex.split(line, comments=True)[1:] for line in lines)
    data = tmp_path / "data"
    assert run_envserver(data, *new, cwd=tmp_path).returncode == 0
    (tmp_path / "sums/environment.py").write_text(guides_code())
    assert run_envserver(data, *check, cwd=tmp_path).stdout == SOUND
    with served(data, *serve[1:], cwd=tmp_path) as server:
        ran = run_envserver(data, "run", "sums", "--url", server.url, cwd=tmp_path)
        assert "mean reward 1.000" in ran.stdout
    assert run_envserver(data, *push, "--out=space", cwd=tmp_path).returncode == 0


def test_the_guides_environment_is_found_by_an_entry_point_too(tmp_path):
    site = install_sums(tmp_path / "site")
    assert run_envserver(tmp_path / "data", "check", "sums", PYTHONPATH=site).stdout == SOUND
