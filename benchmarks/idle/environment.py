"""An environment whose tool does nothing, so that only the server is measured."""

from envserver import Environment, Score, Task, TaskQuery, tool


class Idle(Environment[Task]):
    @classmethod
    def tasks(cls, query: TaskQuery) -> list[Task]:
        return [Task(id="idle", prompt="Do nothing.")]

    @tool
    async def nothing(self) -> str:
        """Do nothing."""
        return ""

    async def verify(self, answer: str) -> Score:
        return Score(1)
