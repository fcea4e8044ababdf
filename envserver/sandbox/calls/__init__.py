"""Internal. Function calls, the lightest tier: forks of a warm interpreter, in any backend."""

from envserver.sandbox.calls.interpreters import Call, Interpreters
from envserver.sandbox.calls.program import PythonProgram

__all__ = ["Call", "Interpreters", "PythonProgram"]
