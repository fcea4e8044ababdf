import re
from pathlib import Path

from tests.command_line import run_envserver

GUIDE = Path(__file__).parents[2] / "docs" / "environments.md"


def test_the_guides_environment_is_found_by_its_entry_point_and_passes_check(tmp_path):
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    entry_points = "[envserver.environments]\nsums = my_package:Sums\n"
    (site / "mine-1.dist-info/entry_points.txt").write_text(entry_points)
    code = re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    (site / "my_package.py").write_text(code)

    result = run_envserver(tmp_path / "data", "check", "sums", PYTHONPATH=str(site))
    assert result.stdout == "1 task checked: 1 valid, 0 rejected.\n"
