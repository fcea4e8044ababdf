"""The coding environment: functions, programs, repairs, terminal tasks and kernels.

`Coding` is the environment. A subclass of `CodingFamily` plays each kind of task.
"""

from envserver_coding.environment import Coding

__all__ = ["Coding"]
