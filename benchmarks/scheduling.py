"""Steps of the vectorised cluster simulator, beside a SyncVectorEnv over the single one."""

import argparse
import time

import numpy as np
from gymnasium.vector import SyncVectorEnv

from benchmarks.comparison import Comparison
from envserver_mlops.gym import SchedulingEnv, SchedulingVectorEnv
from envserver_mlops.scheduling.generation import LEVELS

STEPS = 120
"""Enough for most clusters to end an episode, so that drawing new worlds is timed too."""


def timed(envs: SchedulingVectorEnv | SyncVectorEnv, seed: int) -> tuple[float, float]:
    """CPU seconds for one step of one cluster, and the sum of the rewards.

    Choosing the actions is not timed. They place a job where it first can be, or else wait.
    """
    observation, info = envs.reset(seed=seed)
    seconds = rewards = 0.0
    for _ in range(STEPS):
        _, jobs, nodes = observation["placement"].shape
        is_queued = observation["jobs"][..., 0].repeat(nodes, axis=1) > 0
        starts = is_queued & (info["action_mask"][:, 1 : 1 + jobs * nodes] > 0)
        actions = np.where(starts.any(1), 1 + starts.argmax(1), 0)
        started = time.process_time()
        observation, reward, _, _, info = envs.step(actions)
        seconds += time.process_time() - started
        rewards += reward.sum()
    return seconds / (STEPS * envs.num_envs), rewards


def compare_at(level: int, size: int, rounds: int) -> Comparison:
    ours = SchedulingVectorEnv(size, level)
    peer = SyncVectorEnv([lambda: SchedulingEnv(level)] * size)  # with none of `make`'s wrappers
    comparison = Comparison([], [])
    for seed in range(0, rounds * size, size):
        (ours_s, ours_earned), (peer_s, peer_earned) = timed(ours, seed), timed(peer, seed)
        if not np.isclose(ours_earned, peer_earned):
            raise RuntimeError(f"The episodes differ: they earned {ours_earned} and {peer_earned}.")
        comparison.ours.append(ours_s)
        comparison.peer.append(peer_s)
    return comparison


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduling", description=__doc__)
    parser.add_argument("--envs", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for level in LEVELS:
        summary = compare_at(level, options.envs, options.rounds).summary(as_rate=True)
        print(f"Level {level}, steps of {options.envs} clusters: {summary}", flush=True)


if __name__ == "__main__":
    main()
