"""Environments in which a model speaks: a conversation, a question with no tools, and a counter."""

import shutil

from pydantic import BaseModel

from envserver import Environment, Score, SetupError, Task, ToolError, tool
from envserver.environment.loading import LoadedEnvironment


class Heard(BaseModel):
    messages: list[str] = []


class Desk(Environment[Task]):
    """A customer who gives an order's number when asked."""

    @classmethod
    def tasks(cls, query):
        return [Task(id="lost", prompt="My parcel is lost.")]

    async def setup(self):
        self.state = Heard()

    async def on_message(self, message):
        self.state.messages.append(message)
        match message:
            case "mumble":
                raise ToolError("Pardon?")
            case "bug":
                raise KeyError("the answer")
            case "outage":
                raise SetupError("The customer's line is down.")
            case "rude":
                self.end_episode()
                return "Goodbye."
        return None if message.startswith("A7") else f"It is A7. ({len(self.state.messages)})"

    @tool
    async def hand_over(self, order: str) -> str:
        """Pass the case on."""
        self.end_episode(order)
        return "Passed on."

    async def verify(self, answer):
        was_asked = "Which order?" in self.state.messages
        return Score(float(was_asked and answer.startswith("A7")), explanation=repr(answer))

    @classmethod
    async def solve(cls, task, agent):
        turn = await agent.say("Which order?")
        await agent.call("hand_over", order=turn.text[6:8])


class Quiz(Environment[Task]):
    """One reply, which is checked."""

    @classmethod
    def tasks(cls, query):
        return [Task(id="sum", prompt="What is 2 + 2?")]

    async def verify(self, answer):
        return Score(float(answer == "4"))

    @classmethod
    async def solve(cls, task, agent):
        await agent.say("4")


class Counter(Environment[Task]):
    """One of its tasks lacks a tool."""

    @classmethod
    def tasks(cls, query):
        prompt = "Note one thing."
        return [Task(id="noting", prompt=prompt, tools=["note"]), Task(id="all", prompt=prompt)]

    async def setup(self):
        self.state = Heard()

    @tool
    def note(self, text: str) -> str:
        """Keep a text."""
        self.state.messages.append(text)
        return text

    @tool
    def forget(self) -> str:
        """Drop all texts."""
        self.state = Heard()
        return "Forgotten."

    async def verify(self, answer):
        if answer == "outage":
            raise SetupError("The grader is down.")
        return Score(float(len(self.state.messages) == 1), explanation=repr(answer))

    @classmethod
    async def solve(cls, task, agent):
        await agent.call("note", text="one")


DESK, QUIZ = LoadedEnvironment("desk", Desk), LoadedEnvironment("quiz", Quiz)


def as_folder(parent, name):
    """For the command line and private servers."""
    (folder := parent / name).mkdir()
    shutil.copy(__file__, folder / "environment.py")
    manifest = f"name: {name}\nenvserver:\n  class: environment:{name.title()}\n"
    (folder / "openenv.yaml").write_text(manifest)
    return folder
