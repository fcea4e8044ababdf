"""Plays a policy on many tasks, and sums up."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envserver.environment.agent import Script
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.runtime import Runtime
from envserver.errors import EnvserverError
from envserver.protocol.requests import Reset
from envserver.rollout.pool import map_concurrently
from envserver.rollout.scripted import Outcome, do_nothing, play


@dataclass(frozen=True)
class BatchReport:
    episodes: int
    mean_reward: float | None
    """Over the scored episodes."""
    unscored: int
    seconds: float
    backend: str
    outcomes: list[Outcome]


def scripted_policy(name: str, loaded: LoadedEnvironment) -> Script:
    policies: dict[str, Script] = {"oracle": loaded.definition.solve, "noop": do_nothing}
    if name not in policies:
        raise EnvserverError(f"Unknown policy {name!r}. Choose from: {', '.join(policies)}.")
    return policies[name]


def concurrency_for(runtime: Runtime) -> int:
    """Enough that a grader never waits for a script, which takes no time to think."""
    return min(runtime.graders * 2 + 2, runtime.limits.max_episodes)


async def play_batch(
    runtime: Runtime,
    loaded: LoadedEnvironment,
    resets: Sequence[Reset],
    policy: Script,
    on_progress: Callable[[], None],
) -> BatchReport:
    async def play_one(reset: Reset) -> Outcome:
        try:
            outcome = await play(runtime, loaded, reset, policy)
        except NotImplementedError as error:
            raise EnvserverError(f"The oracle cannot play {reset.task_id!r}: {error}.") from error
        on_progress()
        return outcome

    started = time.monotonic()
    outcomes = await map_concurrently(play_one, resets, concurrency_for(runtime))
    rewards = [outcome.reward for outcome in outcomes if outcome.reward is not None]
    return BatchReport(
        episodes=len(outcomes),
        mean_reward=statistics.fmean(rewards) if rewards else None,
        unscored=len(outcomes) - len(rewards),
        seconds=time.monotonic() - started,
        backend=runtime.backend.name,
        outcomes=outcomes,
    )
