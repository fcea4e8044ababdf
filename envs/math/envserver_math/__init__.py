"""The maths environment: one reply, whose final answer is checked.

`Math` is the environment, and so is a subclass with its own `tasks`. Each is a `MathTask`.
"""

from envserver_math.environment import Math
from envserver_math.task import MathTask

__all__ = ["Math", "MathTask"]
