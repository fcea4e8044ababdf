"""Runs a trajectory's actions again in a new sandbox, and finds the first step that differs."""

from dataclasses import dataclass, replace

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import ResumeError
from envserver.episodes.history import action_of, comparable
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.rewards import PLAIN
from envserver.episodes.spec import recorded_spec, task_of
from envserver.journal import Trajectory
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import Reset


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


async def replay(
    manager: EpisodeManager, loaded: LoadedEnvironment, original: Trajectory
) -> ReplayReport:
    """Raises ResumeError if the task has changed since."""
    start = original.start
    task = task_of(loaded, start)
    if original.is_by_harness:
        raise ResumeError("A harness played it, and what that did cannot be repeated.")
    labels = {"replay_of": start.trajectory_id}
    reset = Reset(**start.model_dump(include={"task_id", "seed", "split", "level", "variety"}))
    # Only the verifier's own reward is compared, so no judge is asked.
    unshaped = start.model_copy(update={"rewards": None})
    spec = recorded_spec(loaded, task, unshaped, manager.limits, PLAIN)
    spec = replace(spec, labels=labels, original=original)
    episode = await manager.start_episode(spec, reset, trusted=True)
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
        recorded = comparable(step.result.observation, step.result.notice)
        if episode.end is not None:
            return Difference(intent.step, recorded, f"ended: {episode.end.status}")
        reply = await episode.step(action_of(intent))
        assert isinstance(reply.observation, StepObservation)
        if (replayed := comparable(reply.observation)) != recorded:
            return Difference(intent.step, recorded, replayed)
    if original.end is None or original.end.score is None:
        return None
    score = (await episode.finish()).metadata.score
    reward, earned = score and score.plain, original.end.score.plain
    return None if reward == earned else Difference(None, earned, reward)
