from envserver.environment.task import Task, TaskQuery
from envserver.environment.task_source import TaskSource

__all__ = ["Task", "TaskQuery", "TaskSource"]
