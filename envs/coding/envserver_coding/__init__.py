"""The coding environment: functions, programs, repairs, terminal tasks and kernels."""

from envserver_coding.environment import Coding

__all__ = ["Coding"]
