from envserver.environment.task import Task, TaskQuery
from envserver.environment.task_source import Row, TaskSource

__all__ = ["Row", "Task", "TaskQuery", "TaskSource"]
