"""Its tool takes one of two words, so llama.cpp's grammar allows only valid calls."""

from typing import Literal

from envserver import Environment, Score, Task, tool


class Notes(Environment[Task]):
    """Write words to a file."""

    @classmethod
    def tasks(cls, query):
        return [
            Task(id="short", prompt="Write two words.", files={"notes": ""}),
            Task(id="long", prompt="Write more words.", files={"notes": "1 " * 1000}),
        ]

    @tool
    async def write(self, word: Literal["red", "blue"]) -> str:
        """Add a word."""
        return (await self.sandbox.run(f"echo {word} >> notes; cat notes")).stdout.decode()

    async def verify(self, answer):
        return Score(0.5 * (await self.sandbox.read_file("notes")).count(b"\n"))
