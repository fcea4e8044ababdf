"""Ties the taskset to the harness, with defaults that reach only the server and the model."""

import asyncio
import copy

import verifiers.v1 as vf

from envserver_client.background import awaiting
from envserver_client.errors import RequestError
from envserver_client.large_splits import LargeSplit
from envserver_client.training.on_demand import Fetching, Unfetched
from envserver_client.training.tasks import TaskIndex
from envserver_client.verifiers.harness import EnvserverHarness
from envserver_client.verifiers.taskset import EnvserverData, EnvserverTask


class EnvserverEnvConfig(vf.EnvConfig):
    # verifiers' default is a hosted runtime, reached through a tunnel.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class EnvserverEnv(vf.Env[EnvserverEnvConfig]):
    def __init__(self, config: EnvserverEnvConfig) -> None:
        # Another harness would lack the task's tools, and might run the model's code on this host.
        harness = vf.load_harness(config.agent_harnesses()["agent"])
        if not isinstance(harness, EnvserverHarness) or config.agent.runtime.type != "subprocess":
            raise RequestError(
                "Leave env.agent.harness and env.agent.runtime unset. The tools of these tasks "
                "run in the server's sandboxes, and only this plug-in's harness reaches them."
            )
        _refuse_timeouts_that_lose_the_reward(config)
        super().__init__(config)

    async def start(self) -> None:
        config, name = self.taskset.config, self.taskset.config.source
        self._tasks = await awaiting(TaskIndex.of(name, config.target))
        large = await awaiting(LargeSplit.of(config.target, config.split, config.level))
        self._fetching = Fetching({name: Unfetched(name, large)} if large else {})

    async def run(self, task: EnvserverTask, agents: vf.Agents) -> None:
        row = await asyncio.to_thread(self._row_of, task.data)
        task = copy.copy(task)
        task.found = self.taskset.config, row, await awaiting(self._tasks.look_up(row))
        await agents.agent.run(task)

    def _row_of(self, data: EnvserverData) -> dict[str, object]:
        row = {"task_id": data.id, "task_digest": data.task_digest, "seed": data.seed}
        return {column: self._fetching.filled(column, cell) for column, cell in row.items()}


def _refuse_timeouts_that_lose_the_reward(config: EnvserverEnvConfig) -> None:
    timeouts = {
        "env.timeout.episode": config.timeout.episode,
        "env.agent.timeout.scoring": config.agent.timeout.scoring,
    }
    if not hasattr(vf.Trace, "record_timeout"):  # before 0.4, this one fails the trace too
        timeouts["env.agent.timeout.rollout"] = config.agent.timeout.rollout
    for name, seconds in timeouts.items():
        if seconds is not None:
            raise RequestError(
                f"Leave {name} unset. It would leave a slow episode with no reward, so a model "
                "could escape a low score by stalling. Use `envserver serve --limit` instead."
            )
