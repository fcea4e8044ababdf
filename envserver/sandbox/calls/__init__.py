"""Internal. Function calls, the lightest tier: forks of a warm interpreter, in any backend.

`Interpreters` keeps the warm ones, and gives a `Call` for each run of a `PythonProgram`.
"""

from envserver.sandbox.calls.interpreters import Call, Interpreters
from envserver.sandbox.calls.program import PythonProgram

__all__ = ["Call", "Interpreters", "PythonProgram"]
