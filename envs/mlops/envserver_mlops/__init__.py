"""Generated worlds for machine-learning engineering agents.

`Mlops` is the environment. `Scheduling`, `Dependencies`, `Pipelines` and `Release` play its tasks.
"""

from envserver_mlops.environment import Mlops

__all__ = ["Mlops"]
