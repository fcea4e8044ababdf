"""A server's tasks, as verifiers takes them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import verifiers.v1 as vf
from pydantic import PrivateAttr

from envserver_client.errors import EpisodeLostError, RequestError
from envserver_client.target import Target
from envserver_client.training.rows import drawn_rows, tasks_of
from envserver_client.training.tasks import KnownTask, reset_arguments
from envserver_client.verifiers.episode import Episode
from envserver_client.verifiers.faults import was_unreadable


class EnvserverTasksetConfig(vf.TasksetConfig):
    url: str = "http://localhost:8000"
    """The server. Its token is read from ENVSERVER_TOKEN."""
    environment: str | None = None
    """Which to play, if it is not the server's first."""
    split: str | None = None
    """By default the first that has tasks."""
    level: int | None = None
    """Only the tasks of this level."""
    size: int | None = None
    """How many rows. By default one for each task. A task that is repeated gets a new seed."""
    seed: int = 0
    """Decides the episodes' seeds."""
    labels: dict[str, Any] = {}  # noqa: RUF012
    """Kept with each trajectory."""

    @property
    def target(self) -> Target:
        return Target.of(self.environment, self.url)

    @property
    def source(self) -> str:
        return self.environment or "The server"


class EnvserverData(vf.TaskData):
    """Every rollout of a group is sent the same, so they share their start."""

    id: str
    task_digest: str
    seed: int


class EnvserverState(vf.State):
    _episode: Episode | None = PrivateAttr(default=None)


def episode_of(trace: vf.Trace) -> Episode | None:
    return getattr(trace.state, "_episode", None)


class EnvserverTask(vf.Task[EnvserverData, EnvserverState]):
    found: tuple[EnvserverTasksetConfig, Mapping[str, object], KnownTask] | None = None
    """The settings, the row and its task. The env sets them for each rollout."""

    async def setup(self, trace: vf.Trace) -> None:
        if self.found is None:
            raise RequestError("These tasks run only in their own env. Leave env.id unset.")
        config, row, task = self.found
        trace.info["task_id"] = row["task_id"]
        arguments = reset_arguments(row, task, config.labels, _labels_of(trace))
        trace.state._episode = episode = Episode(config.target)
        await episode.start(arguments)

    @vf.reward
    async def envserver(self, trace: vf.Trace) -> float:
        """An error fails the trace, which is how prime-rl is told to leave it out of its group."""
        if not (trace.num_turns or was_unreadable(trace)):
            raise EpisodeLostError("verifiers stopped the rollout before the model's first reply.")
        ending = await trace.state._episode.finish()
        trace.info["trajectory_id"] = ending.trajectory_id
        if ending.reward is None:
            raise EpisodeLostError(f"The episode has no reward. {ending.explanation}")
        trace.record_metrics({f"parts/{name}": value for name, value in ending.parts.items()})
        return float(ending.reward)


class EnvserverTaskset(vf.Taskset[EnvserverTask, EnvserverTasksetConfig]):
    def load(self) -> Iterator[EnvserverTask]:
        """A large source gives placeholders, since prime-rl reads all rows before it begins."""
        config, name = self.config, self.config.source
        offered = {name: tasks_of(name, config.target, config.split, config.level)}
        rows, _ = drawn_rows(name, offered, config.size, config.seed, None)
        for row in rows:
            data = EnvserverData(
                id=row["task_id"],
                prompt=row["prompt"][-1]["content"],
                task_digest=row["task_digest"],
                seed=row["seed"],
            )
            yield EnvserverTask(data, config.task)


def _labels_of(trace: vf.Trace) -> Mapping[str, object]:
    agent = trace.agent.config
    # prime-rl does not tell a rollout the step, but salts vLLM's cache with the policy's version.
    sampling = agent.sampling.model_dump()
    version = str((sampling.get("extra_body") or sampling).get("cache_salt"))
    labels = {
        "run": os.environ.get("PRL_RUN_NAME"),
        "step": int(version) if version.isdecimal() else None,
        "phase": agent.client.type,
        "model": agent.model,
        "temperature": agent.sampling.temperature,
    }
    return {name: value for name, value in labels.items() if value is not None}
