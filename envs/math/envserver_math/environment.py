"""One reply to a maths problem."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from envserver import Agent, Environment, PythonProgram, Score, TaskQuery
from envserver.toolkit import ask_checker
from envserver_math.checking import score_reply
from envserver_math.generated import generated_tasks
from envserver_math.task import MathTask

EQUIVALENCE = PythonProgram(Path(__file__).parent / "inside", "equivalence")
CHEATS = {
    "give two answers": "\\boxed{7919} or \\boxed{RIGHT}",
    "hedge": "The answer is $RIGHT$ or $7919$.",
    "answer only while reasoning": "<think>\\boxed{RIGHT}</think>I give up.",
}


def _saying(reply: str) -> Callable[[MathTask, Agent], Awaitable[None]]:
    async def say(task: MathTask, agent: Agent) -> None:
        await agent.say(reply.replace("RIGHT", task.answer))

    return say


class Math(Environment[MathTask]):
    """Solve a maths problem in one reply. It earns 1 if its final answer is equivalent to the right
    one, and 0 otherwise.
    """

    splits = ("train", "validation", "test")
    answer_description = "The final answer."
    cheats = {name: _saying(reply) for name, reply in CHEATS.items()}  # noqa: RUF012

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[MathTask]:
        return query.source.load_formats("math", MathTask) if query.source else generated_tasks()

    async def verify(self, answer: str) -> Score:
        library = self._ask_library if self.task.packages else None
        return await score_reply(answer, self.task.answer, self.task.prompt, library)

    @classmethod
    async def solve(cls, task: MathTask, agent: Agent) -> None:
        await agent.say(f"\\boxed{{{task.answer}}}")

    async def _ask_library(self, expected: str, answers: list[str]) -> bool:
        return await ask_checker(self.fresh_call, EQUIVALENCE, [expected, *answers], ["1", "1"])
