"""Internal. Dependency repair: a generated project, generated wheels and the real pip.

`Dependencies` plays a `DependencyTask`, whose seed gives the `Project`.
"""

from envserver_mlops.dependencies.environment import Dependencies
from envserver_mlops.dependencies.task import DependencyTask

__all__ = ["Dependencies", "DependencyTask"]
