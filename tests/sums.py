"""A small environment, written as an author would write one, with ways to go wrong on request."""

import asyncio
import math
from typing import ClassVar

from pydantic import BaseModel

from envserver import CommandResult, Environment, GradingError, Score, Task, ToolError, tool
from envserver.environment.loading import LoadedEnvironment

SECRET = "the-hidden-answer"


class SumTask(Task):
    total: int
    hidden: str = SECRET


class Tally(BaseModel):
    count: int = 0


class Sums(Environment[SumTask]):
    """Add two numbers.

    Only the first paragraph is public.
    """

    torn_down: ClassVar[list[str]] = []

    @classmethod
    def tasks(cls, query):
        return [
            SumTask(
                id=f"sum-{n}",
                prompt=f"Write {n} + {n} to the file `total`.",
                files={"notes.txt": "first\n"},
                total=2 * n,
                split="test" if n >= 6 else "train",
                level=1 + n % 2,
            )
            for n in range(8)
        ]

    async def setup(self):
        await super().setup()
        self.state = Tally()

    @tool
    async def bash(self, command: str) -> CommandResult:
        """Run a shell command."""
        return await self.sandbox.run(command)

    @tool
    def count(self, by: int = 1) -> str:
        """Raise a counter.

        Args:
            by: How much.
        """
        if by < 0:
            raise ToolError("It only goes up.")
        self.state.count += by
        return f"{self.state.count} {100 // by}"

    @tool
    async def wait(self, seconds: float) -> str:
        """Wait outside the sandbox."""
        await asyncio.sleep(seconds)
        return "Waited."

    async def verify(self, answer):
        match answer:
            case "nan":
                return Score(math.nan)
            case "nothing":
                return None
            case "crash":
                raise KeyError(SECRET)
            case "cannot start":
                raise GradingError("The tests cannot start.", output=SECRET)
            case "host file":
                return Score(len(open("/no/such/host/file").read()))
            case "hang":
                await asyncio.sleep(100)
            case "processes":
                return Score(0, parts={"processes": (await self.sandbox.usage()).processes})
        given = answer or (await self.sandbox.read_file("total")).decode()
        right = given.strip() == str(self.task.total)
        return Score(right, {"right": right}, "Right." if right else "Wrong.", output=SECRET)

    async def teardown(self):
        self.torn_down.append(self.task.id)

    @classmethod
    async def solve(cls, task, agent):
        await agent.call("bash", command=f"echo {task.total} > total")


SUMS = LoadedEnvironment("sums", Sums)
