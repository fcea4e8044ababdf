"""Cluster scheduling. Importing it loads no NumPy: the simulator comes with the first episode."""

from envserver_mlops.scheduling.environment import Scheduling
from envserver_mlops.scheduling.task import SchedulingTask

__all__ = ["Scheduling", "SchedulingTask"]
