"""Internal. Cluster scheduling. NumPy and the simulator are loaded only with the first episode.

`Scheduling` plays a `SchedulingTask`. The `Simulator` runs a `World`, and the `Console` shows it to
a model.
"""

from envserver_mlops.scheduling.environment import Scheduling
from envserver_mlops.scheduling.task import SchedulingTask

__all__ = ["Scheduling", "SchedulingTask"]
