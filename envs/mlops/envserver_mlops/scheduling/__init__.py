"""Internal. Cluster scheduling. NumPy and the simulator are loaded only with the first episode."""

from envserver_mlops.scheduling.environment import Scheduling
from envserver_mlops.scheduling.task import SchedulingTask

__all__ = ["Scheduling", "SchedulingTask"]
