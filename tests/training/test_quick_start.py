"""The quick start runs from end to end. Only the model is a stand-in."""

import subprocess
import sys

import pytest

from envserver.lake import Lake
from tests.command_line import variables
from tests.docs.surface import PROJECT

pytestmark = pytest.mark.slow


def test_it_evaluates_on_sums_that_it_does_not_train_on(tiny, tmp_path):
    command = [sys.executable, PROJECT / "examples/quick_start.py", "--model", tiny[0]]
    printed = subprocess.check_output(
        [*command, "--steps=1", "--out=sums"],
        env=variables(tmp_path / "data", HF_HOME=str(tmp_path / "cache")),
        cwd=tmp_path,
        text=True,
    )
    assert "On 80 held-out sums" in printed
    assert "envserver lake compare sums-before sums-after" in printed
    with Lake(tmp_path / "data") as lake:
        rows = lake.sql("SELECT run, split, count(reward) FROM episodes GROUP BY ALL ORDER BY run")
    assert [tuple(row.values()) for row in rows] == [
        ("sums", "train", 16),
        ("sums-after", "test", 320),
        ("sums-before", "test", 320),
    ]
