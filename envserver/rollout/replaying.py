"""Runs a trajectory's actions again in a new sandbox, and finds the first step that differs."""

from dataclasses import dataclass

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.choosing import task_of
from envserver.episodes.episode import Episode
from envserver.episodes.history import reward_of
from envserver.episodes.journal import Trajectory
from envserver.episodes.journal.records import Result
from envserver.episodes.runtime import Runtime
from envserver.protocol.requests import CallTool, Reset


@dataclass(frozen=True)
class Difference:
    step: int | None
    """None if only the reward differs."""
    recorded: object
    replayed: object


@dataclass(frozen=True)
class ReplayReport:
    trajectory_id: str
    replay_id: str
    steps: int
    same: bool
    difference: Difference | None


async def replay(runtime: Runtime, loaded: LoadedEnvironment, original: Trajectory) -> ReplayReport:
    """Raises ResumeError if the task has changed since."""
    start = original.start
    task_of(loaded, start)
    labels = {"replay_of": start.trajectory_id}
    reset = Reset(
        task_id=start.task_id, seed=start.seed, split=start.split, level=start.level, labels=labels
    )
    episode = await runtime.open_episode(loaded, reset)
    try:
        difference = await _first_difference(episode, original)
    finally:
        await episode.abandon("The replay stopped.")
    ids = (start.trajectory_id, episode.start.trajectory_id)
    return ReplayReport(*ids, episode.steps, difference is None, difference)


async def _first_difference(episode: Episode, original: Trajectory) -> Difference | None:
    for step in original.steps:
        intent = step.intent
        if step.result is None or step.result.interrupted:
            return Difference(intent.step, "interrupted, so what it did is unknown", None)
        if episode.end is not None:
            return Difference(intent.step, _shown(step.result), f"ended: {episode.end.status}")
        reply = await episode.step(CallTool(tool_name=intent.tool_name, arguments=intent.arguments))
        if reply.observation.model_dump() != _shown(step.result):
            return Difference(intent.step, _shown(step.result), reply.observation.model_dump())
    if original.end is None or original.end.score is None:
        return None
    reward = (await episode.finish()).reward
    recorded = reward_of(original.end)
    return None if reward == recorded else Difference(None, recorded, reward)


def _shown(result: Result) -> object:
    """Without the server's notice, which a replay has no cause for."""
    observation = result.observation.model_dump()
    for part, key in (("result", "text"), ("error", "message")):
        if result.notice and observation[part]:
            observation[part][key] = observation[part][key].removeprefix(f"{result.notice}\n")
    return observation
