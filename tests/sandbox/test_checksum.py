"""The checksum of a folder, whatever an agent has left in it."""

import os
import subprocess
import sys

import pytest

from envserver.sandbox import checksum
from envserver.sandbox.checksum import checksum_of


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "text").write_text("text")
    os.link(folder / "text", folder / "hard")
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / os.fsdecode(b"\xff")).touch()
    os.mkfifo(folder / "pipe")
    (folder / "/".join("d" * 250)).mkdir(parents=True)
    with open(folder / "holes", "wb") as file:
        file.seek(300_000)
        file.write(b"between")
        file.truncate(900_000)
    return folder


def test_a_copy_has_the_same_and_so_has_the_script(folder, tmp_path):
    before, copy = checksum_of([folder]), tmp_path / "copy"
    subprocess.run(["cp", "-R", "--sparse=never", folder, copy], check=True)
    (tmp_path / "outside").write_text("No link is followed.")
    script = [sys.executable, "-IS", checksum.__file__, copy]
    assert checksum_of([copy]) == subprocess.check_output(script, text=True) == before


@pytest.mark.parametrize(
    "change", ["echo -n tex > text", "truncate -s 1M holes", "mv text other", "rm pipe", "rm -r d"]
)
def test_any_change_shows(folder, change):
    before = checksum_of([folder])
    subprocess.run(change, shell=True, cwd=folder, check=True)
    assert checksum_of([folder]) != before


def test_a_huge_hole_is_not_read(folder):
    before = checksum_of([folder])
    os.truncate(folder / "holes", 2**40)
    assert checksum_of([folder]) != before
