"""Internal. Dependency repair: a generated project, generated wheels and the real pip."""

from envserver_mlops.dependencies.environment import Dependencies
from envserver_mlops.dependencies.task import DependencyTask

__all__ = ["Dependencies", "DependencyTask"]
