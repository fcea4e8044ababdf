"""The coding environment: write Python functions that pass hidden tests."""

from envserver_coding.environment import Coding
from envserver_coding.task import FunctionTask

__all__ = ["Coding", "FunctionTask"]
