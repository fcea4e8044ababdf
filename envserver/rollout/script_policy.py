"""The policies that need no model: the oracle, and doing nothing."""

from collections.abc import Mapping
from typing import Any

from envserver.environment.agent import Agent
from envserver.environment.base import Environment
from envserver.environment.errors import ToolError
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import SUBMIT
from envserver.episodes.scripts import follow
from envserver.rollout.policy import Memory, Rollout
from envserver_client import AsyncEnv, RequestError, ToolCallError
from envserver_protocol.errors import EnvserverError
from envserver_protocol.replies import ShownTool
from envserver_protocol.results import AnyResult, ToolResult
from envserver_protocol.speech import MESSAGE


class Noop:
    labels: Mapping[str, object] = {"policy": "noop"}

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout, memory: Memory) -> None:
        rollout.count(await (env.finish() if env._is_conversation else env.call(SUBMIT)))

    async def close(self) -> None:
        pass


class Oracle(Noop):
    """Reference solutions never leave a server, so it needs the tasks here too."""

    labels: Mapping[str, object] = {"policy": "oracle"}

    def __init__(self, loaded: LoadedEnvironment) -> None:
        self._loaded = loaded

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout, memory: Memory) -> None:
        task = self._loaded.catalog.across_splits().get(rollout.task_id)
        if task is None:
            raise EnvserverError(
                f"The oracle lacks the task {rollout.task_id!r}. Give it the server's --tasks."
            )
        try:
            definition = self._loaded.class_for(task)
            agent: Agent = _RemoteAgent(env, rollout)
            if rollout.variety is not None:
                agent = _Translator(agent, definition, self._loaded.shown_in(rollout.variety, task))
            stopped_at = await follow(
                definition.solve, task, agent, is_conversation=env._is_conversation
            )
        except NotImplementedError as error:
            raise EnvserverError(f"The oracle cannot play {task.id!r}: {error}.") from error
        rollout.explanation = " ".join(filter(None, [stopped_at, rollout.explanation]))


class _RemoteAgent(Agent):
    """Sends a script's calls through a client."""

    def __init__(self, env: AsyncEnv, rollout: Rollout) -> None:
        self.seed = rollout.seed
        self._env = env
        self._rollout = rollout

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        try:
            step = await self._env.call(tool, **arguments)
            self._rollout.count(step)
            return AnyResult.model_validate(step.result)
        except (RequestError, ToolCallError) as error:
            raise ToolError(str(error)) from error


class _Translator(Agent):
    """Translates a reference solution's calls into the tools of a variety."""

    def __init__(
        self, agent: Agent, definition: type[Environment[Any]], shown: list[ShownTool]
    ) -> None:
        self.seed = agent.seed
        self._agent = agent
        self._definition = definition
        self._shown = {each.tool: each for each in shown}

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        if tool == MESSAGE:
            return await self._agent.call(tool, **arguments)
        given: Mapping[str, object] = arguments
        if tool not in self._shown:
            tool, given = self._definition.stand_in(tool, arguments)
        shown = self._shown[tool]
        renamed = {shown.arguments.get(name, name): value for name, value in given.items()}
        return await self._agent.call(shown.description.name, **renamed)
