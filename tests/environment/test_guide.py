from tests.command_line import run_envserver
from tests.guide import install_sums


def test_the_guides_environment_is_found_by_its_entry_point_and_passes_check(tmp_path):
    site = install_sums(tmp_path / "site")
    result = run_envserver(tmp_path / "data", "check", "sums", PYTHONPATH=site)
    assert result.stdout == "1 task checked: 1 valid, 0 rejected.\n"
