"""Generated worlds for machine-learning engineering agents."""

from envserver_mlops.environment import Mlops

__all__ = ["Mlops"]
