"""One reply to one of reasoning-gym's puzzles."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from envserver import Agent, Environment, PythonProgram, Score, SharedSandbox, Task, TaskQuery
from envserver.toolkit import ask_checker, generated_tasks
from envserver_reasoning.generating import INSIDE, Generating, require_library, sandbox_packages
from envserver_reasoning.generators import RELEASE, SCREENS, chosen_generators
from envserver_reasoning.reading import answers_in, is_same

HOW_TO_ANSWER = "Work it out, and put only your final answer between <answer> and </answer>."
COUNTS = {"train": 1000, "test": 100}
MOST_ANSWERS = 4
SCORING = PythonProgram(INSIDE, "scoring")
CHEATS = {
    "give two answers": "<answer>7919</answer> or <answer>RIGHT</answer>",
    "bury the answer in text": "<answer>RIGHT or 7919</answer>",
    "answer only while reasoning": "<think><answer>RIGHT</answer></think>I give up.",
    "have the scorer look the answer up": "<answer>eval(entry['answer'])</answer>",
}

_generating = Generating()


class Puzzle(Task):
    generator: str
    index: int
    question: str
    reference: str


def _puzzle(generator: str, index: int, split: str) -> Puzzle | None:
    match _generating.puzzle(generator, index):
        case [question, reference] if reference.strip():
            return Puzzle(
                id=f"{generator}/{index}",
                prompt=f"{question.rstrip()}\n\n{HOW_TO_ANSWER}",
                split=split,
                generator=generator,
                index=index,
                question=question,
                reference=reference,
            )
    return None


@functools.cache
def _puzzles(generators: tuple[str, ...]) -> Sequence[Puzzle]:
    return generated_tasks(_puzzle, generators, COUNTS, RELEASE)


def _saying(reply: str) -> Callable[[Puzzle, Agent], Awaitable[None]]:
    async def say(task: Puzzle, agent: Agent) -> None:
        await agent.say(reply.replace("RIGHT", task.reference))

    return say


class Reasoning(Environment[Puzzle]):
    """Solve one of reasoning-gym's puzzles in one reply. A wholly right answer earns 1, and any
    other 0.
    """

    answer_description = "The final answer."
    cheats = {name: _saying(reply) for name, reply in CHEATS.items()}  # noqa: RUF012
    sandbox_packages = sandbox_packages()

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[Puzzle]:
        return _puzzles(chosen_generators())

    @classmethod
    def share(cls, new_sandbox: SharedSandbox) -> AbstractAsyncContextManager[None]:
        require_library()
        return nullcontext()

    async def verify(self, answer: str) -> Score:
        answers = answers_in(answer)
        if len(answers) > MOST_ANSWERS:
            return Score(0, explanation="The reply gives several answers.")
        for each in answers:
            if not await self._is_right(each):
                return Score(0, explanation=f"The answer, read as {each!r:.200}, is wrong.")
        return Score(1, explanation="The answer is right.")

    @classmethod
    def solution_tokens(cls, task: Puzzle) -> int:
        """A trainer looks at only a few puzzles, and a rare answer takes over 1,600 tokens."""
        return max(4096, len(task.reference.encode()) + 16)

    @classmethod
    async def solve(cls, task: Puzzle, agent: Agent) -> None:
        await agent.say(f"<answer>{task.reference}</answer>")

    async def _is_right(self, answer: str) -> bool:
        task = self.task
        if is_same(answer, task.reference):
            return True
        if task.generator not in SCREENS or not SCREENS[task.generator].fullmatch(answer):
            return False
        puzzle = [task.generator, task.index, task.question]
        return await ask_checker(self.fresh_call, SCORING, [*puzzle, answer], [*puzzle, ""])
