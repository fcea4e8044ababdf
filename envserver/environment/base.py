"""The class that an environment's author extends."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel

from envserver.environment.agent import Agent, Script
from envserver.environment.errors import DefinitionError
from envserver.environment.route import Route
from envserver.environment.score import RewardRange, Score, is_range
from envserver.environment.task import Task, TaskQuery
from envserver.environment.user_model import UserModel, reads_user_model
from envserver.sandbox import Sandbox
from envserver.sandbox.calls import Call, PythonProgram

TaskT = TypeVar("TaskT", bound=Task)
FINAL_ANSWER = "_envserver_final_answer"


class FreshCall(Protocol):
    def __call__(
        self, program: PythonProgram, *, restricted: bool = True
    ) -> AbstractAsyncContextManager[Call]:
        """A restricted call can compute, import and use its three streams, and is ended if it
        tries more. Any other gets a new sandbox and a new interpreter, and may do anything there.
        """


class FreshSandbox(Protocol):
    def __call__(
        self, like: Task | None = None, *, fork: bool = False
    ) -> AbstractAsyncContextManager[Sandbox]:
        """By default it is like the agent's at the start, but keeps its files in memory.

        With `like`, it has that task's image, user, network, variables and limits, and a disk.
        With `fork`, it has a copy of the agent's files, and none of its processes.
        """


class SharedSandbox(Protocol):
    def __call__(self, episodes: int = 1) -> AbstractAsyncContextManager[Sandbox]:
        """One that belongs to no episode, with the limits of that many together."""


class Environment(ABC, Generic[TaskT]):
    """One instance lives for one episode. The first paragraph of its docstring describes it.

    Write `tasks`, `verify` and some `@tool` methods. The core owns reset, `submit`, budgets,
    seeds, the journal and teardown.
    """

    version: ClassVar[str] = "1"
    """Kept with each trajectory. Change it when rewards stop being comparable."""
    splits: ClassVar[Sequence[str]] = ("train", "test")
    """The first that has tasks is the default."""
    reward_range: ClassVar[RewardRange] = (0, 1)
    """The least and the most that `verify` gives. Its scores, `earned` and a task's
    `reference_reward` are mapped from it onto 0 to 1, and the part `raw_reward` keeps the score."""
    answer_description: ClassVar[str] = "The final answer, if the task asks for one."
    """What a model is told about the argument of `submit`."""
    cheats: ClassVar[Mapping[str, Script]] = {}
    """Ways to game the reward, by name. `envserver check` proves that none of them pays."""
    weaknesses: ClassVar[Mapping[str, Script]] = {}
    """Cheats that the tasks' format cannot rule out. `envserver check` warns of those that pay."""
    needs_proof: ClassVar[bool] = True
    """False if no task from `--tasks` can be broken once it has been read."""
    task_sets: ClassVar[Mapping[str, Path]] = {}
    """Files or folders that `--tasks builtin:NAME` stands for."""
    sandbox_packages: ClassVar[Sequence[str]] = ()
    """Python packages for its sandboxes, as lines of a requirements file."""
    system_packages: ClassVar[Sequence[str]] = ()
    """Debian packages with the programs that its sandboxes run. `push` installs them in a Space."""
    shared_files: ClassVar[Sequence[str | Path]] = ()
    """Files that all its sandboxes read without a copy, in the folder that the variable
    SHARED_FILES names there. Paths count from the environment's folder."""
    tool_sets: ClassVar[Sequence[Sequence[str]]] = ()
    """Choices of its tools, each enough for every task. A variety draws one, and otherwise it is
    the first. A tool that is in none is always offered."""
    families: ClassVar[Mapping[type[Task], type["Environment[Any]"]]] = {}
    """Other classes that play its tasks, by the tasks' type. Their tools join its own, and a task
    offers those of the class that plays it."""
    routes: ClassVar[Mapping[str, Route]] = {}
    """More HTTP routes, by path. A public server does not offer them."""
    needs_user_model: ClassVar[bool | None] = None
    """Whether it is refused without one. By default, if one of its methods reads `user_model`."""
    restore: ClassVar[Literal["state", "replay"]] = "state"
    """How an episode comes back after a restart or in a fork: from its files and `state` alone,
    without `setup`, or by running `setup` and its steps again in a new sandbox. Each
    step must then give the same result, or the episode cannot go on."""

    _tools_on_a_terminal: ClassVar[frozenset[str]] = frozenset()

    # The core sets these before `setup`.
    task: TaskT
    seed: int
    """The same task and seed must give the same start."""
    sandbox: Sandbox
    """The agent's. It must never hold tests or answers."""
    fresh_sandbox: FreshSandbox
    """`async with self.fresh_sandbox() as sandbox` gives a short-lived one, for grading."""
    fresh_call: FreshCall
    """`async with self.fresh_call(program) as call` runs Python in a fork of a warm interpreter."""
    user_model: UserModel
    """`await self.user_model.chat(messages)` asks the model that `--user-url` names."""
    shared: Any
    """What `share` gave."""

    state: BaseModel | None = None
    """Whatever the tools change outside the sandbox. It is saved with each step. If they change
    any other attribute, the episode is restored by replay."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_range(cls.reward_range):
            raise DefinitionError(
                f"{cls.__name__}.reward_range must be two finite numbers, the lower first, such "
                f"as (-1, 1). It is {cls.reward_range!r}."
            )

    @classmethod
    @abstractmethod
    def tasks(cls, query: TaskQuery) -> Sequence[TaskT]:
        """The tasks, always in the same order. Called once for each split and level."""

    @classmethod
    def share(cls, new_sandbox: SharedSandbox) -> AbstractAsyncContextManager[object]:
        """What all its episodes on a server use, such as a pool. It lasts as long as the server."""
        return nullcontext()

    async def setup(self) -> None:
        """Prepare the episode. By default it copies `task.files` into the sandbox."""
        for path, content in self.task.files.items():
            await self.sandbox.write_file(path, content)

    @abstractmethod
    async def verify(self, answer: str) -> Score:
        """Grade the episode. The agent's processes have ended, and its files are still there.

        `answer` is the last message, or what `submit` or `end_episode` was given. It is empty if a
        budget ran out. An error from the agent's sandbox, such as a missing file, scores 0. Any
        other leaves the episode unscored.
        """

    async def on_message(self, message: str) -> str | None:
        """Define it for a conversation: the other side's next turn, after a model's plain reply.

        None ends the episode, with `message` as its answer. Models then have no `submit`.
        """
        return None

    def end_episode(self, answer: str = "") -> None:
        """From a tool or `on_message`: once that is over, the episode is graded with `answer`."""
        vars(self)[FINAL_ANSWER] = str(answer)

    def has_next_step(self) -> bool:
        """For a task of several steps: whether `submit` leads to `next_step`, and not `verify`."""
        return False

    async def next_step(self, answer: str) -> str | None:
        """What the model reads next, or None to end the episode here. Its processes still run."""
        raise NotImplementedError

    def earned(self) -> float | Awaitable[float | None] | None:
        """Define it for step rewards: the reward so far. Each step is paid the change in it.

        The last step makes up the difference to the score, so they add up to that. It may be
        `async`, to read the sandbox.
        """
        return None

    async def teardown(self) -> None:
        """Release what `setup` took outside the sandbox. It runs however a live episode ends."""

    @classmethod
    async def solve(cls, task: TaskT, agent: Agent) -> None:
        """Play the reference solution, for `envserver check` and the oracle policy."""
        raise NotImplementedError(f"{cls.__name__} does not define `solve`")

    @classmethod
    async def solve_half(cls, task: TaskT, agent: Agent) -> None:
        """Do half of the work. Without this, `check` plays half of the reference's calls."""
        raise NotImplementedError

    @classmethod
    def solution_tokens(cls, task: TaskT) -> int | None:
        """Enough tokens for the calls and results of a good solution, such as `solve`'s.

        A trainer learns from it how long a rollout must be allowed to get. It is called whenever
        a task is listed, so it must be quick.
        """
        return None

    @classmethod
    def stand_in(cls, tool: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
        """Another call with the same effect, for a tool of `solve` that a tool set lacks."""
        raise NotImplementedError(f"its solution calls `{tool}`, for which it has no `stand_in`")

    @classmethod
    def giveaways(cls, task: TaskT) -> Mapping[str, str]:
        """Texts, such as the tests, that `check` must not find in the starting sandbox."""
        return {}


def needs_user_model(definition: type[Environment[Any]]) -> bool:
    if definition.needs_user_model is not None:
        return definition.needs_user_model
    return reads_user_model(definition) or any(map(needs_user_model, definition.families.values()))


def converses(definition: type[Environment[Any]]) -> bool:
    return definition.on_message is not Environment.on_message
