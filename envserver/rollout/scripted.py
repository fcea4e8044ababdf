"""Plays one episode in this process, with a script in place of a model."""

from collections.abc import Awaitable, Callable

from envserver.environment.agent import Agent, Script
from envserver.environment.errors import ToolError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import OutOfTurnError, StartError
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.scripts import follow
from envserver.episodes.spec import choose_task
from envserver.rollout.summary import Outcome
from envserver.sandbox import Sandbox
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import CallTool, Reset
from envserver_protocol.results import ToolResult


class ScriptedAgent(Agent):
    def __init__(self, episode: Episode) -> None:
        self.seed = episode.start.seed
        self.episode = episode

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        try:
            reply = await self.episode.step(CallTool(tool_name=tool, arguments=arguments))
        except OutOfTurnError as error:
            raise ToolError(str(error)) from error
        observation = reply.observation
        assert isinstance(observation, StepObservation)
        if observation.error is not None:
            raise ToolError(observation.error.message)
        assert observation.result is not None
        return observation.result


async def play(
    manager: EpisodeManager,
    loaded: LoadedEnvironment,
    reset: Reset,
    script: Script,
    first: Callable[[Sandbox], Awaitable[None]] | None = None,
    agent_for: Callable[[Episode], ScriptedAgent] = ScriptedAgent,
) -> Outcome:
    """A script that stops at an error is graded as it stands, as a model would be.

    `first` gets the sandbox before that. Raises NotImplementedError if the script has no way to
    play this task. The task is not proven first, since this is how it is checked.
    """
    task, seed = choose_task(loaded, reset)
    reset = reset.model_copy(update={"seed": seed})
    try:
        agent = agent_for(await manager.open_episode(loaded, reset, trusted=True))
        try:
            if first is not None:
                await first(await agent.episode.sandbox())
            stopped_at = await follow(
                script, task, agent, is_conversation=agent.episode.start.is_conversation
            )
            await agent.episode.finish()  # a task may have further steps
        finally:
            await agent.episode.abandon("The script stopped.")
    except StartError as error:
        return Outcome(task.id, None, "error", None, str(error))

    end = agent.episode.end
    assert end is not None
    notes = [stopped_at, end.reason, end.score.explanation if end.score else None]
    reward = end.score.reward if end.score else None
    explanation = " ".join(filter(None, notes))
    return Outcome(task.id, agent.episode.start.trajectory_id, end.status, reward, explanation)
