"""What another user of the machine can read of what the commands leave behind."""

import stat
import subprocess
import sys

import pytest

from envserver.replication.registry import open_store
from envserver.storage.files import make_private
from tests.command_line import run_envserver
from tests.scaffolds import scaffold

SHOW_ARGUMENTS = """
import sys
from envserver.cli.arguments import hide_secret_arguments
hide_secret_arguments()
print(*open("/proc/self/cmdline").read().split("\\0")[3:-1])
print(*sys.argv[1:])
"""


def open_to_others(path):
    """The files that a user who is not their owner can reach and read."""
    if path.is_file():
        return [path.name] if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) else []
    can_enter = path.is_dir() and path.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
    return [name for each in path.iterdir() for name in open_to_others(each)] if can_enter else []


@pytest.mark.slow
def test_folders_that_the_user_made_show_no_episode_and_no_report(tmp_path):
    places = data, lake, out = [tmp_path / name for name in ("data", "lake", "out")]
    for place in places:
        place.mkdir()
        place.chmod(0o755)
    folder = scaffold(tmp_path / "my_env")
    run_envserver(data, "check", folder, "-n1", "--repeats=1", "--out", out)
    assert run_envserver(data, "lake", "compact", "--lake", lake).returncode == 0
    assert (out / "report.md").exists()
    assert list(lake.glob("records/*/*"))
    readable = {name for place in places for name in open_to_others(place)}
    assert readable <= {"format.json", "lake.json", "sound.json"}


def test_a_fleets_store_is_closed_to_others(tmp_path):
    tmp_path.chmod(0o755)
    open_store(str(tmp_path))
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


@pytest.mark.parametrize(("before", "after"), [(0o2775, 0o2770), (0o1777, 0o1777)])
def test_a_folder_that_is_meant_to_be_shared_stays_so(tmp_path, before, after):
    (folder := tmp_path / "shared").mkdir()
    folder.chmod(before)
    make_private(folder)
    assert stat.S_IMODE(folder.stat().st_mode) == after


def test_secret_arguments_are_hidden_from_ps_but_not_from_the_command():
    given = "--token ab --token=cd --secret=K=v --url http://:ef@h --url http://h:1/a@b"
    command = [sys.executable, "-c", SHOW_ARGUMENTS, *given.split()]
    assert subprocess.check_output(command, text=True).splitlines() == [
        "--token ** --token=** --secret=*** --url http://:**** --url http://h:1/a@b",
        given,
    ]
