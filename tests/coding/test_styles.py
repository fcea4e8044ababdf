"""Tests as people write them. None may be skipped in silence."""

import json

import pytest

from envserver import TaskSource
from envserver_coding.functions.task import FunctionTask

UNITTEST = """
import unittest

class DoubleTest(unittest.TestCase):
    def setUp(self):
        self.four = 4

    def test_four(self):
        self.assertEqual(double(self.four), 8)

if __name__ == "__main__":
    unittest.main()
"""
PLAIN_CLASS = """
assert double(0) == 0

class TestDouble:
    def test_four(self):
        assert double(4) == 8
"""


@pytest.mark.parametrize(
    "tests",
    [
        UNITTEST,
        PLAIN_CLASS,
        "from solution import double as twice\nassert twice(4) == 8",
        "import solution\nassert solution.double(4) == 8",
    ],
)
async def test_a_style_of_tests_tells_right_from_wrong(player, tmp_path, tests):
    path = tmp_path / "tasks.jsonl"
    path.write_text(json.dumps({"prompt": "Double it.", "tests": tests}))
    (task,) = TaskSource(path).load_formats("coding", FunctionTask)
    rewards = [
        (await player.submit(task, f"def double(n): return {body}")).reward
        for body in ("2 * n", "3 * n", "n and exit(0)")
    ]
    assert rewards == [1, 0, 0]
