"""Plays a made-up task in the warm parent, so that Python's caches are filled before it forks.

A fork would fill them itself, and would have to copy each page of memory that it writes to.
"""

import posix

from .channel import Channel, frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Python specializes a function after about eight calls.
ROUNDS = 10
NAMES = ("f",)
SOLUTION = """
from typing import List
def f(numbers: List[int], text: str) -> List[float]:
    return [number / 2 for number in numbers if len(text) > 0]
"""
ARGUMENTS, RESULT = ([1, -2], "text"), [0.5, -1.0]
TESTS = f"def check(candidate):\n    assert candidate(*{ARGUMENTS}) == {RESULT}\ncheck(f)"


def rehearse(play: "Callable[[Channel], object]", *messages: object) -> None:
    """`play` receives `messages`, and what it sends is lost."""
    for _ in range(ROUNDS):
        reader, writer = posix.pipe()
        posix.write(writer, b"".join(map(frame, messages)))
        play(Channel(reader, writer))
        posix.close(reader)
        posix.close(writer)
