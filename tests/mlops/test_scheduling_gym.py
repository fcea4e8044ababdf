import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from envserver_mlops.gym import SchedulingEnv, SchedulingVectorEnv
from envserver_mlops.scheduling.cluster import Cluster
from envserver_mlops.scheduling.generation import LEVELS
from envserver_mlops.scheduling.moves import Migrate, Place, RestartJob, RestartNode, Wait
from envserver_mlops.scheduling.world import Fault, Job, Node, World

ID = "envserver/Scheduling-v0"
EXAMPLE = Path(__file__).parents[2] / "examples" / "policy_gradient.py"


def drawn(masks, rng):
    """Possible actions, with enough waits that episodes end."""
    odds = masks * rng.random(masks.shape)
    odds[..., 0] *= 2
    return odds.argmax(-1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", LEVELS)
def test_check_env_passes_without_a_warning(level):
    check_env(gymnasium.make(ID, level=level).unwrapped)


def test_the_vector_gives_the_episodes_of_single_environments(sample):
    for level in sample([3, 2, 1], 3):
        ours = gymnasium.make_vec(ID, 3, level=level)
        singles = gymnasium.make_vec(ID, 3, vectorization_mode="sync", level=level)
        assert isinstance(ours, SchedulingVectorEnv)
        start = ours.reset(seed=5)
        assert data_equivalence(start, singles.reset(seed=5), exact=True)
        rng, info, endings, refusals = np.random.default_rng(0), start[1], np.zeros(3), 0
        while endings.min() < 2:
            assert (ours.action_masks() == info["action_mask"]).all()
            actions = drawn(info["action_mask"] | (rng.random((3, 1)) < 0.1), rng)
            step = ours.step(actions)
            assert data_equivalence(step, singles.step(actions), exact=True)
            observation, _, has_ended, _, info = step
            assert observation in ours.observation_space
            endings, refusals = endings + has_ended, refusals + info["refused"].sum()
        assert refusals


def test_each_unmasked_action_is_a_move_that_the_tools_allow_with_the_same_effect(sample):
    kinds = set()
    for seed in sample(range(20), 10):
        env, rng = SchedulingEnv(level=3), np.random.default_rng(seed)
        observation, info = env.reset(seed=seed)
        cluster, (jobs, nodes) = Cluster(env.world), observation["placement"].shape
        has_ended, rewards = False, 0
        while not has_ended:
            for job in cluster.queued():
                if env.world.jobs[job].span == 1:
                    allowed = [not cluster.refusal(Place(job, (n,))) for n in range(nodes)]
                    assert env.action_masks()[1 + job * nodes :][:nodes].tolist() == allowed
            action = drawn(info["action_mask"], rng)
            observation, reward, has_ended, _, info = env.step(action)
            rewards, (job, node) = rewards + reward, divmod(action - 1, nodes)
            if 0 <= job < jobs:
                chosen = tuple(np.flatnonzero(observation["placement"][job]))
                assert node in chosen
                move = (Place if job in cluster.queued() else Migrate)(job, chosen)
            elif (index := action - 1 - jobs * nodes) >= 0:
                move = RestartJob(index) if index < jobs else RestartNode(index - jobs)
            else:
                move = Wait()
            cluster.apply(move)
            kinds.add(move.kind)
        assert cluster.is_complete
        assert -100 * rewards == pytest.approx(info["penalty"]) == pytest.approx(cluster.penalty)
    assert len(kinds) == 5


def test_an_impossible_action_is_an_observation_and_doing_nothing_is_charged():
    env = SchedulingEnv(world=World([Node("a", 4, 4), Node("b", 1, 1)], [Job("j", 0, 10, 2, 2)]))
    before, _ = env.reset()
    observation, reward, has_ended, _, info = env.step(2)
    assert (info["refused"], reward, has_ended) == (True, 0, False)
    assert data_equivalence(observation["jobs"], before["jobs"])
    while not has_ended:
        _, reward, has_ended, _, info = env.step(0)
    assert reward < -10
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_the_observation_does_not_show_the_future():
    nodes, now = [Node("a", 8, 8)], Job("now", 0, 10, 2, 2)
    calm = World(nodes, [now, Job("later", 5, 10, 2, 2)])
    leaking = Job("now", 0, 10, 2, 2, leak_gb=1)
    rough = World(nodes, [leaking, Job("later", 9, 50, 4, 1)], [Fault("failure", "a", 13, 20)])
    assert data_equivalence(*(SchedulingEnv(world=world).reset() for world in (calm, rough)))


@pytest.mark.parametrize("actions", [[0], [0, -1], [0, 10**6], [0.0, 0.0]])
def test_actions_outside_the_space_are_refused(actions):
    envs = SchedulingVectorEnv(2)
    envs.reset()
    with pytest.raises(InvalidAction, match=r"from 0 to 64 in the shape \(2,\)"):
        envs.step(np.array(actions))


def run_example(*arguments):
    command, variables = [sys.executable, EXAMPLE, *arguments], {"OMP_NUM_THREADS": "1"}
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_the_example_learns_within_seconds():
    printed = run_example("--level=1", "--updates=12", "--held-out=12")
    first, *_, last = map(int, re.findall(r"updates: (\d+)", printed))
    assert last < 0.95 * first


@pytest.mark.exhaustive
def test_the_example_beats_random_and_first_fit():
    printed = run_example()
    for rival in ("random", "first-fit"):
        gap, margin = re.search(rf"^{rival} \|.*?\| (\S+) ± (\d+)", printed, re.MULTILINE).groups()
        assert int(gap) + int(margin) < 0
