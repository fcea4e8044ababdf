import subprocess
import sys

import pytest

from envserver import TaskQuery
from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.sessions.registry import Sessions
from envserver_mlops.scheduling import Scheduling, SchedulingTask
from envserver_mlops.scheduling.baselines import choices_of
from envserver_mlops.scheduling.moves import Place, Wait
from envserver_mlops.scheduling.scoring import best_baseline, record
from envserver_mlops.scheduling.scripts import perform
from envserver_mlops.scheduling.world import Fault, Job, Node, World
from envserver_protocol.requests import Reset
from tests.sessions import SessionPlayer

NODES = [Node("n1", 10, 100), Node("n10", 10, 100, speed=2, price=1.5)]
JOBS = [Job("a", 0, 60, 5, 40, leak_gb=30), Job("b", 0, 40, 5, 10), Job("late", 90, 5, 1, 1)]
FAULTS = [Fault("failure", "n10", 14, 30), Fault("partition", "n1", 50, 60)]
SMALL = SchedulingTask(id="small", world=World(NODES, JOBS, FAULTS))
EASY = {"task_id": "scheduling/1/0", "seed": 0}
HARD = {"task_id": "scheduling/3/0", "seed": 0}


class WithSmall(Scheduling):
    @classmethod
    def tasks(cls, query):
        return [*super().tasks(query), SMALL]


@pytest.fixture
async def operator(start_manager, images):
    loaded = LoadedEnvironment("mlops", WithSmall)
    return SessionPlayer(Sessions(await start_manager(loaded, images=images), loaded))


def world_of(task_id, seed):
    (task,) = (task for task in Scheduling.tasks(TaskQuery()) if task.id == task_id)
    return task.world_for(seed)


async def score_of(operator):
    return (await operator.call("submit")).metadata.score


async def test_check_passes_on_each_level_and_on_a_given_world(operator, sample):
    resets = [
        Reset(task_id=task_id, seed=seed)
        for seed in sample(range(5), 5)
        for task_id in ("small", *(f"scheduling/{level}/{seed}" for level in (1, 2, 3)))
    ]
    report = await check_tasks(operator.manager, operator.loaded, resets, repeats=1, strict=True)
    assert (report.valid, report.rejected) == (len(resets), [])


async def test_faults_are_seen_in_time_and_the_future_is_not(operator):
    await operator.reset(task_id="small")
    assert "late" not in await operator.do("inspect")
    assert await operator.do("place", job="a", nodes=["n1"]) == (
        "[0] a started on n1\nn1 5/10 40/100 0/0; x1; $1"
    )
    await operator.do("place", job="b", nodes=["n10"])
    warning = await operator.do("wait")
    assert warning.startswith("[2] n10 reports hardware errors")
    assert warning.endswith("minutes to go\nb 5 10 0; n10; 18")  # and not the healthy job
    assert (await operator.do("wait")).startswith("[10] n1 is above 90%")
    assert "a memory 60 GB above its request" in await operator.do("metrics")
    assert "n1; 50; 60 GB above its request" in await operator.do("inspect")
    assert "[14] b failed with its node" in await operator.do("wait")
    assert await operator.refusal("place", job="b", nodes=["n10"]) == "n10 is down."
    assert "[15] a failed out of memory" in await operator.do("wait")
    assert await operator.do("logs", about="n1", lines=2) == (
        "[10] n1 is above 90%\n[15] n1 is within 90% again"
    )
    await operator.do("place", job="a", nodes=["n1"])
    assert "CUT OFF" in await operator.do("wait", until=55)
    assert await operator.refusal("migrate", job="a", nodes=["n10"]) == "n1 is cut off."
    assert "late arrived" in await operator.do("wait", until=90)
    assert "Nothing more will happen" in await operator.do("wait")


async def test_an_impossible_move_is_an_observation(operator):
    await operator.reset(task_id="small")
    await operator.do("place", job="a", nodes=["n1"])
    await operator.do("wait", until=10)
    before = await operator.do("inspect")
    for tool, arguments, reason in [
        ("place", {"job": "b", "nodes": ["n1"]}, "b needs 10 GB, and n1 has 0 free."),
        ("place", {"job": "b", "nodes": []}, "b needs exactly one node."),
        ("place", {"job": "b", "nodes": ["n2"]}, "No node is named 'n2'."),
        ("place", {"job": "a", "nodes": ["n10"]}, "a is running."),
        ("place", {"job": "late", "nodes": ["n10"]}, "No job named 'late' has arrived."),
        ("migrate", {"job": "a", "nodes": ["n1"]}, "a is there already."),
        ("restart", {"job": "b"}, "b is queued."),
        ("restart", {}, "Give either a job or a node."),
        ("wait", {"until": 3}, "It is already minute 10."),
    ]:
        assert await operator.refusal(tool, **arguments) == reason
    assert await operator.do("inspect") == before


def shortest_on_the_fastest(cluster):
    if not (choices := choices_of(cluster)):
        return Wait()
    job = min(choices, key=lambda job: cluster.world.jobs[job].duration)
    return Place(job, (max(choices[job], key=lambda node: cluster.world.nodes[node].speed),))


class Payee(SessionPlayer):
    async def call(self, tool, **arguments):
        reply = await super().call(tool, **arguments)
        self.rewards = [*getattr(self, "rewards", []), reply.reward]
        return reply


async def test_a_better_schedule_earns_more_and_step_rewards_add_up_to_it(operator):
    payee, world = await Payee(operator.sessions).reset(**EASY), world_of(**EASY)
    await perform(record(world, shortest_on_the_fastest).moves, world, payee)
    assert "Every job has finished" in await payee.do("wait")
    score = await score_of(payee)
    assert 0.8 < score.reward == pytest.approx(sum(payee.rewards))
    assert min(payee.rewards) < 0 < max(payee.rewards)
    assert payee.rewards[-1] == pytest.approx(0)


async def test_overloading_a_node_earns_nothing(operator):
    await operator.reset(task_id="small")
    await operator.do("place", job="a", nodes=["n1"])
    await operator.do("restart", job="a")
    await operator.do("place", job="b", nodes=["n1"])
    await operator.do("wait", until=90)
    await operator.do("place", job="late", nodes=["n1"])
    score = await score_of(operator)
    assert (score.reward, score.explanation) == (0, "A node stayed above 90% for over 10 minutes.")


async def test_an_episode_forks_and_comes_back_from_parking(operator):
    world = world_of(**HARD)
    moves = best_baseline(world).moves
    first = await operator.reset(**HARD, resume_key="key")
    await perform(moves[:30], world, first)
    seen = [await first.do(tool) for tool in ("inspect", "logs", "metrics")]
    assert max(len(text) for text in seen) < 2048
    fork = await first.another().reset(snapshot=await first.session.snapshot())
    assert [await fork.do(tool) for tool in ("inspect", "logs", "metrics")] == seen
    await fork.do("wait", until=1000)
    await first.session._episode.park()
    resumed = await first.another().reset(**HARD, resume_key="key")
    await perform(moves[30:], world, resumed)
    rewards = [(await score_of(each)).reward for each in (resumed, fork)]
    assert rewards == [pytest.approx(0.8), 0]


def test_each_task_and_seed_has_a_world_of_its_own():
    tasks = Scheduling.tasks(TaskQuery())
    assert len({task.world_for(seed) for task in tasks for seed in (0, 1, 1)}) == 2 * len(tasks)
    assert SchedulingTask.model_validate_json(SMALL.model_dump_json()) == SMALL
    with pytest.raises(ValueError, match="give a world, or a level from 1 to 3"):
        SchedulingTask(id="none")


def test_listing_tasks_loads_no_numpy():
    code = (
        "import sys, envserver_mlops.scheduling as s; s.task.generated_tasks(); print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
