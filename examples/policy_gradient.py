"""Trains a small scheduler by policy gradient, with NumPy alone, and compares it with baselines.

OMP_NUM_THREADS=1 python examples/policy_gradient.py --plot curve.png
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver_mlops.gym import SchedulingVectorEnv
from envserver_mlops.simulation import BASELINES, play

Array = NDArray[Any]
WORLDS, GROUP = 8, 8  # an update plays each of 8 new worlds 8 times
HIDDEN, LEARNING_RATE = 32, 0.02
HELD_OUT = 10**9  # the first seed of evaluation; those of training lie below it
KINDS = ("wait", "place", "migrate", "restart a job", "restart a node")
FIRST_BIAS = (0, 2, -5, -5, -4)  # or the first episodes would be nothing but restarts


class Options(NamedTuple):
    """The possible actions of all clusters, one a row, in the order of their clusters."""

    cluster: Array
    action: Array
    features: Array


def options_of(observation: dict[str, Array], mask: Array) -> Options:
    """Describes each action by its kind, its job, its node, and how full it leaves that node."""
    jobs, nodes, placement = (observation[name] for name in ("jobs", "nodes", "placement"))
    _, job_count, node_count = placement.shape
    pair_jobs, pair_nodes = np.divmod(np.arange(job_count * node_count), node_count)
    job_of = np.r_[-1, pair_jobs, np.arange(job_count), np.full(node_count, -1)]
    node_of = np.r_[-1, pair_nodes, np.full(job_count, -1), np.arange(node_count)]
    cluster, action = np.nonzero(mask)
    has_job, has_node = job_of[action, None] >= 0, node_of[action, None] >= 0

    is_hot = nodes[..., 3:5].max(2, keepdims=True) > 0.9
    troubles = np.concatenate([nodes[..., 9:12], is_hot, nodes[..., 6:7]], axis=2)
    job = np.concatenate([jobs, placement @ troubles], axis=2)[cluster, job_of[action]] * has_job
    node = nodes[cluster, node_of[action]] * has_node
    after = (node[:, 3:6] + job[:, 2:5] / np.maximum(node[:, :3], 1e-6)) * has_node
    is_pair = has_job & has_node
    overloads, is_empty = np.maximum(after[:, :1], after[:, 1:2]) > 0.9, node[:, 3:4] == 0
    kind = [~has_job & ~has_node, is_pair * job[:, :1], is_pair * job[:, 1:2]]
    kind += [has_job & ~has_node, ~has_job & has_node]
    crowd = np.hstack([observation["clock"][:, :2], 3 * jobs[..., :2].mean(1)])[cluster]
    parts = [*kind, job, node, 4 * node[:, 6:7] - 2 * has_node, after, overloads, is_empty, crowd]
    return Options(cluster, action, np.concatenate(parts, axis=1, dtype=np.float32))


class Network:
    """Gives each option a logit: linear in its features, plus one hidden layer. Adam trains it."""

    def __init__(self, features: int, rng: np.random.Generator) -> None:
        direct = np.r_[FIRST_BIAS, np.zeros(features - len(KINDS))]
        weights = direct, rng.normal(0, 0.4, (features, HIDDEN)), np.zeros(HIDDEN)
        self.weights = [each.astype(np.float32) for each in weights]
        self._moments = [np.zeros((2, *each.shape)) for each in weights]
        self._updates = 0

    def logits(self, features: Array) -> Array:
        direct, inner, outer = self.weights
        return np.asarray(features @ direct + np.maximum(features @ inner, 0) @ outer)

    def ascend(self, features: Array, slopes: Array, rate: float) -> None:
        """`slopes` are the objective's derivatives by the logits."""
        _, inner, outer = self.weights
        hidden = np.maximum(features @ inner, 0)
        gradients = (
            slopes @ features,
            features.T @ (slopes[:, None] * (hidden > 0)) * outer,
            slopes @ hidden,
        )
        self._updates += 1
        for weight, moment, gradient in zip(self.weights, self._moments, gradients, strict=True):
            moment[0] += 0.1 * (gradient - moment[0])
            moment[1] += 0.01 * (gradient**2 - moment[1])
            mean, square = (
                moment[0] / (1 - 0.9**self._updates),
                moment[1] / (1 - 0.99**self._updates),
            )
            weight += rate * mean / (np.sqrt(square) + 1e-8)


class Episodes(NamedTuple):
    penalties: Array
    overloads: Array
    times: Array
    rewards: Array
    """Both by step and cluster."""
    choices: list[tuple[Options, Array]]
    """For each step, its options and the derivative of the choice's log-probability by each."""


def roll_out(
    envs: SchedulingVectorEnv, seeds: list[int], network: Network, rng: np.random.Generator | None
) -> Episodes:
    """One episode in each cluster. Without `rng`, it takes the likeliest actions."""
    observation, info = envs.reset(seed=seeds)
    is_live, (penalties, overloads) = np.ones(len(seeds), bool), np.zeros((2, len(seeds)))
    times, rewards, choices = [], [], []
    while is_live.any():
        options = options_of(observation, info["action_mask"] * is_live[:, None])
        logits = np.full(info["action_mask"].shape, -1e9, np.float32)
        at = options.cluster, options.action
        logits[at] = own = network.logits(options.features)
        if rng is None:
            actions = logits.argmax(1)
        else:
            odds = np.exp(own - logits.max(1)[options.cluster])
            chances = odds / np.bincount(options.cluster, odds)[options.cluster]
            logits[at] += rng.gumbel(size=len(own))
            actions = logits.argmax(1)
            choices.append((options, (options.action == actions[options.cluster]) - chances))
        times.append(np.where(is_live, observation["clock"][:, 0], 1))
        observation, reward, has_ended, _, info = envs.step(actions)
        rewards.append(reward * is_live)
        penalties[is_live] = info["penalty"][is_live]
        overloads[is_live] = info["overload_minutes"][is_live]
        is_live &= ~has_ended
    return Episodes(penalties, overloads, np.array(times), np.array(rewards), choices)


def advantages(episodes: Episodes) -> Array:
    """The rewards to come, less those of the same world's episodes from the same minute on."""
    times, to_come = episodes.times, episodes.rewards[::-1].cumsum(0)[::-1]
    result = to_come.copy()
    for first in range(0, times.shape[1], GROUP):
        group = slice(first, first + GROUP)
        for other in range(first, first + GROUP):
            result[:, group] -= (
                np.interp(times[:, group], times[:, other], to_come[:, other]) / GROUP
            )
        result[:, group] /= result[:, group].std() + 1e-6
    return result


def update(
    envs: SchedulingVectorEnv, network: Network, rng: np.random.Generator, rate: float
) -> None:
    seeds = rng.integers(HELD_OUT, size=WORLDS).repeat(GROUP).tolist()
    episodes = roll_out(envs, seeds, network, rng)
    steps = list(zip(advantages(episodes), episodes.choices, strict=True))
    slopes = np.concatenate([gain[options.cluster] * slope for gain, (options, slope) in steps])
    features = np.concatenate([options.features for options, _ in episodes.choices])
    network.ascend(features, slopes.astype(np.float32), rate)


def interval(values: Array) -> str:
    """The mean, and half the width of its 95% interval."""
    return f"{values.mean():.0f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.0f}"


def report(learned: Episodes, baselines: dict[str, Array]) -> None:
    print("policy | penalty | learned minus it | worlds in which the learned one is better")
    print(f"learned | {interval(learned.penalties)} | |")
    rivals = baselines | {"best in each world": np.min(list(baselines.values()), axis=0)}
    for name, penalties in rivals.items():
        gap = learned.penalties - penalties
        print(f"{name} | {interval(penalties)} | {interval(gap)} | {(gap < 0).mean():.0%}")
    print(f"It broke the load limit in {(learned.overloads > 0).sum()} of {len(gap)} worlds.")


def plot(curve: dict[int, float], baselines: dict[str, Array], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(curve), list(curve.values()), "k.-", label="learned")
    for number, (name, penalties) in enumerate(baselines.items()):
        axes.axhline(penalties.mean(), color=f"C{number}", linestyle="--", linewidth=1, label=name)
    axes.set(xlabel="Updates", ylabel="Mean penalty in held-out worlds")
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--updates", type=int, default=120)
    parser.add_argument("--held-out", type=int, default=150, help="worlds to evaluate in")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, help="a file for the curve; needs envserver[plots]")
    given = parser.parse_args()
    if given.updates < 1 or given.held_out < 2:
        parser.error("it needs at least one update and two held-out worlds")
    started, rng = time.monotonic(), np.random.default_rng(given.seed)

    training = SchedulingVectorEnv(WORLDS * GROUP, given.level)
    testing = SchedulingVectorEnv(given.held_out, given.level)
    seeds = list(range(HELD_OUT, HELD_OUT + given.held_out))
    observation, info = testing.reset(seed=seeds)
    baselines = {
        name: np.array([play(w, make(n)).penalty for n, w in enumerate(testing.worlds)])
        for name, make in BASELINES.items()
    }
    network = Network(options_of(observation, info["action_mask"]).features.shape[1], rng)

    curve = {}
    for done in range(given.updates + 1):
        if done % 10 == 0 or done == given.updates:
            learned = roll_out(testing, seeds, network, None)
            curve[done] = learned.penalties.mean()
            print(f"After {done} updates: {curve[done]:.0f}", flush=True)
        if done < given.updates:
            update(training, network, rng, LEARNING_RATE * (1 - done / given.updates))
    report(learned, baselines)
    if given.plot:
        plot(curve, baselines, given.plot)
    print(f"{time.process_time():.0f} s of CPU, {time.monotonic() - started:.0f} s in all.")


if __name__ == "__main__":
    main()
