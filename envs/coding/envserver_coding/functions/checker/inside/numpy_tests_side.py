"""The tests' side with NumPy imported once, which takes longer than most tests do."""

import sys

from . import interpreter
from .tests_side import main

interpreter.keep_numpy_to_one_thread()
__import__("numpy")
sys.modules.pop("random", None)  # it is seeded as it is imported

__all__ = ["main"]
