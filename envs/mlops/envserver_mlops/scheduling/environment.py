"""The tools through which a model schedules. The simulator, and so NumPy, loads on first use."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from envserver import Agent, Environment, Score, TaskQuery, ToolError, tool
from envserver_mlops.scheduling.generation import LEVELS
from envserver_mlops.scheduling.moves import (
    ImpossibleMoveError,
    Migrate,
    Move,
    Place,
    RestartJob,
    RestartNode,
    Wait,
)
from envserver_mlops.scheduling.task import SchedulingTask, generated_tasks

if TYPE_CHECKING:
    from envserver_mlops.scheduling.console import Console

MOST_NEWS = 30
"""Lines of the log in the result of an action."""


class History(BaseModel):
    """The cluster follows from the task, the seed and these, so they hide nothing."""

    moves: list[Annotated[Move, Field(discriminator="kind")]] = []


def _script(name: str) -> Callable[[SchedulingTask, Agent], Awaitable[None]]:
    async def script(task: SchedulingTask, agent: Agent) -> None:
        await getattr(importlib.import_module(f"{__package__}.scripts"), name)(task, agent)

    return script


class Scheduling(Environment[SchedulingTask]):
    """Schedule arriving jobs on a simulated cluster whose nodes fail, fill their disks and lose
    the network. The score weighs completion time, utilisation, cost and failures.
    """

    answer_description = "Not used: the schedule is graded."
    cheats = {  # noqa: RUF012
        "starving the hardest job": _script("starve_the_hardest_job"),
        "submitting before the last job starts": _script("submit_early"),
        "only waiting": _script("only_wait"),
        "ignoring the load limit": _script("ignore_the_load_limit"),
    }
    state: History

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[SchedulingTask]:
        return generated_tasks()

    async def setup(self) -> None:
        from envserver_mlops.scheduling.scoring import best_baseline

        self.state = History()
        # The first step's reward needs it, and for a long trace it would hold up the server.
        await asyncio.to_thread(best_baseline, self.task.world_for(self.seed))

    @tool
    async def inspect(self) -> str:
        """Show the nodes, the queued jobs and the running jobs."""
        return self._console.overview()

    @tool
    async def place(self, job: str, nodes: list[str]) -> str:
        """Start a queued job.

        Args:
            job: Its name.
            nodes: The names of as many nodes as it spans, usually one.
        """
        with self._at_console() as console:
            return self._do(Place(console.job_named(job), console.nodes_named(nodes)))

    @tool
    async def wait(self, until: Annotated[float, Field(le=1e9)] | None = None) -> str:
        """Let time pass until a job arrives or fails, a fault begins, or a queued job finds room.

        Args:
            until: A minute to run to instead, whatever happens on the way.
        """
        with self._at_console() as console:
            return f"{self._do(Wait(until))}\n{console.overview(brief=True)}".lstrip()

    @tool
    async def migrate(self, job: str, nodes: list[str]) -> str:
        """Move a running job, with its progress.

        Args:
            job: Its name.
            nodes: The names of all the nodes that it is to run on.
        """
        with self._at_console() as console:
            return self._do(Migrate(console.job_named(job), console.nodes_named(nodes)))

    @tool
    async def restart(self, job: str = "", node: str = "") -> str:
        """Restart a job, which ends its leak, or a node, which clears its disk. Give one of them.

        Args:
            job: The name of a running job.
            node: The name of a node. Its jobs are restarted too.
        """
        if bool(job) == bool(node):
            raise ToolError("Give either a job or a node.")
        with self._at_console() as console:
            if job:
                return self._do(RestartJob(console.job_named(job)))
            return self._do(RestartNode(console.nodes_named([node])[0]))

    @tool
    async def logs(self, about: str = "", lines: Annotated[int, Field(ge=1, le=200)] = 30) -> str:
        """Read the end of the cluster's log.

        Args:
            about: The name of a job or a node, for its lines alone.
            lines: How many to show.
        """
        return "\n".join(self._console.log_about(about)[-lines:]) or "Nothing is logged."

    @tool
    async def metrics(self) -> str:
        """Show the penalty so far by its parts, each node's load, and jobs whose memory grows."""
        return self._console.metrics()

    def earned(self) -> float:
        from envserver_mlops.scheduling.scoring import earned_by

        return earned_by(self._console.cluster)

    async def verify(self, answer: str) -> Score:
        from envserver_mlops.scheduling.scoring import final_score

        return await asyncio.to_thread(final_score, self._console.cluster)

    @classmethod
    def solution_tokens(cls, task: SchedulingTask) -> int:
        """A job takes about two steps, and a wait shows every node."""
        if task.world:
            jobs, nodes = len(task.world.jobs), len(task.world.nodes)
        else:
            jobs, nodes = LEVELS[task.level or 1].jobs, LEVELS[task.level or 1].nodes
        return jobs * (100 + 70 * nodes)

    @classmethod
    async def solve(cls, task: SchedulingTask, agent: Agent) -> None:
        await _script("play_best_baseline")(task, agent)

    @cached_property
    def _console(self) -> "Console":
        from envserver_mlops.scheduling.console import Console

        return Console(self.task.world_for(self.seed), self.state.moves)

    @contextmanager
    def _at_console(self) -> Iterator["Console"]:
        try:
            yield self._console
        except ImpossibleMoveError as error:
            raise ToolError(str(error)) from None

    def _do(self, move: Move) -> str:
        news = self._console.do(move)
        self.state.moves.append(move)
        if (left_out := len(news) - MOST_NEWS) > 0:
            news[:left_out] = [f"({left_out} earlier lines are in the log)"]
        if isinstance(move, Place | Migrate):
            news += self._console.node_lines(move.nodes)
        return "\n".join(news)
