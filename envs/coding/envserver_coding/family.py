"""The base of the classes that play each kind of coding task."""

from collections.abc import Sequence
from typing import TypeVar

from envserver import Task, TaskQuery
from envserver.toolkit import StandardTools

TaskT = TypeVar("TaskT", bound=Task)


class CodingFamily(StandardTools[TaskT]):
    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[TaskT]:
        """`Coding` reads those of every kind."""
        return ()
