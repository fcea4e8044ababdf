import dataclasses
import random

import numpy as np
import pytest

from envserver_mlops.scheduling.arrays import DONE, QUEUED, RUNNING, UNSEEN
from envserver_mlops.scheduling.baselines import BASELINES, first_fit
from envserver_mlops.scheduling.cluster import Cluster, play
from envserver_mlops.scheduling.generation import LEVELS, generate
from envserver_mlops.scheduling.moves import (
    ImpossibleMoveError,
    Migrate,
    Place,
    RestartJob,
    RestartNode,
    Wait,
)
from envserver_mlops.scheduling.rules import Totals
from envserver_mlops.scheduling.scoring import best_baseline, final_score
from envserver_mlops.scheduling.world import Fault, Job, Node, World

NODES = (Node("a", 10, 100, price=6), Node("b", 10, 100, speed=2, price=12))
JOB = Job("j", arrival=0, duration=40, cpus=5, memory_gb=30)
WORLDS = [(level, seed) for seed in range(30) for level in LEVELS]


def after(*moves, faults=(), **job):
    """The cluster once the moves are made, and its one job has finished or failed."""
    cluster = Cluster(World(NODES, [dataclasses.replace(JOB, **job)], faults))
    for move in moves:
        cluster.apply(move)
        while isinstance(move, Wait) and cluster.now < move.until:
            cluster.apply(move)
    while len(cluster.running()):
        cluster.apply(Wait())
    return cluster


def any_move(cluster, draw):
    """Often an impossible one."""
    world = cluster.world
    job = draw.choice([*cluster.queued(), *cluster.running(), draw.randrange(len(world.jobs))])
    nodes = tuple(draw.choices(range(len(world.nodes)), k=world.jobs[job].span))
    moves = Place(job, nodes), Migrate(job, nodes), RestartJob(job), RestartNode(nodes[0])
    waits = Wait(), Wait(cluster.now + draw.uniform(-1, 5))
    return draw.choices([*moves, *waits], weights=(12, 2, 0.5, 0.5, 2, 1))[0]


def contents(cluster):
    arrays = vars(cluster.simulator).values()
    return [array.tobytes() for array in arrays if isinstance(array, np.ndarray)]


def states_of_random_play(level, seed):
    cluster, draw = Cluster(generate(level, seed)), random.Random(seed)
    while not cluster.is_complete:
        before = contents(cluster)
        try:
            cluster.apply(any_move(cluster, draw))
        except ImpossibleMoveError:
            assert contents(cluster) == before
        else:
            yield cluster


def test_resources_are_conserved_and_no_job_is_lost_or_runs_twice(sample):
    steps = {(UNSEEN, QUEUED), (QUEUED, RUNNING), (RUNNING, QUEUED), (RUNNING, DONE)}
    seen = set()
    for level, seed in sample(WORLDS, 11):
        jobs = generate(level, seed).jobs
        spans, arrivals = np.array([(job.span, job.arrival) for job in jobs]).T
        status, ends = np.where(arrivals > 0, UNSEEN, QUEUED), 0
        for cluster in states_of_random_play(level, seed):
            state = cluster.simulator
            now, holding = state.status[0].copy(), state.on[0] & (state.status.T == RUNNING)
            assert (holding.T @ state.need[0] == state.used[0]).all()
            assert (state.used <= state.capacity).all()
            assert (holding.sum(1) == spans * (now == RUNNING)).all()
            assert ((now == UNSEEN) == (arrivals > cluster.now)).all()
            seen |= {step for step in zip(status, now, strict=True) if step[0] != step[1]}
            status, ends = now, ends + ((now == DONE) & (status != DONE))
        assert (ends == 1).all()
        assert not state.used.any()

        results, totals = cluster.results(), cluster.totals
        assert sum(each.cost for each in results) == pytest.approx(totals.dollars)
        assert sum(each.failures for each in results) == totals.failures
        assert sum(r.finish for r in results) - arrivals.sum() == pytest.approx(totals.job_minutes)
        speeds = max(node.speed for node in cluster.world.nodes)
        for job, result in zip(jobs, results, strict=True):
            assert job.arrival <= result.start <= result.finish - job.duration / speeds + 1e-6
    assert seen == steps


@pytest.mark.parametrize("level", LEVELS)
def test_a_seed_fixes_the_episode(level):
    first, again, other = (
        [contents(cluster) for cluster in states_of_random_play(level, seed)] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_objectives_are_those_worked_out_by_hand():
    cluster = after(Wait(50), Place(0, (1,)))
    assert cluster.totals == pytest.approx(Totals(70, 5, 20 * 0.6, 4, 0, 0))
    assert cluster.penalty == pytest.approx(70 + 2 * 5 + 0.5 * 12 + 6 * 4)
    assert dataclasses.astuple(cluster.results()[0]) == ("j", 50, 70, ("b",), pytest.approx(4), 0)


ON_A, ON_BOTH = Place(0, (0,)), Place(0, (0, 1))


@pytest.mark.parametrize(
    ("moves", "fault", "job", "finish"),
    [
        ([ON_A, Wait(10), Migrate(0, (1,))], "failure", {}, 10 + 3 + 15),
        ([ON_A], "failure", {}, None),
        ([ON_A, Wait(20), Place(0, (1,))], "failure", {}, 20 + 20),
        ([ON_A], "full_disk", {}, 40 + 30),
        ([ON_A, Wait(25), RestartNode(0)], "full_disk", {}, 40 + 5 + 3),
        ([ON_A, RestartNode(0)], "full_disk", {}, 3 + 40 + 30),
        ([ON_A], "partition", {}, 40),
        ([ON_BOTH], "partition", {"span": 2}, 40 + 30),
        ([ON_BOTH], None, {"span": 2}, 40),
        ([ON_A], None, {"leak_gb": 20}, None),
        ([ON_A, Wait(15), RestartJob(0)], None, {"leak_gb": 20}, 40 + 3),
    ],
)
def test_each_fault_does_its_harm_unless_it_is_met(moves, fault, job, finish):
    faults = [Fault(fault, "a", 20, 50)] if fault else []
    cluster = after(*moves, faults=faults, **job)
    assert cluster.results()[0].finish == finish
    assert finish or (cluster.totals.failures, cluster.queued().tolist()) == (1, [0])


@pytest.mark.parametrize(
    ("job", "minutes"),
    [
        ({"cpus": 9}, 0),
        ({"cpus": 9.5}, 30),
        ({"memory_gb": 91}, 30),
        ({"cpus": 10, "duration": 10}, 0),
    ],
)
def test_only_a_stay_above_the_limit_counts(job, minutes):
    assert after(ON_A, **job).totals.overload_minutes == minutes


def test_a_moment_below_the_limit_does_not_renew_the_grace():
    away_and_back = Wait(9), Migrate(0, (1,)), Wait(9.5), Migrate(0, (0,))
    cluster = after(ON_A, *away_and_back, cpus=10, duration=12)
    assert cluster.totals.overload_minutes == pytest.approx(9 - 0.5 + 3 + 3 - 10)


@pytest.mark.parametrize("duration", [1, 40, 10_000])
def test_leaving_a_job_out_costs_more_than_running_it_on_the_worst_nodes(duration):
    job = {"duration": duration, "span": 2}
    assert after(**job).penalty > after(ON_BOTH, **job).penalty + 1000


def test_the_baselines_differ_as_their_names_say():
    nodes = [Node("wide", 40, 100), Node("snug", 10, 100)]
    cluster = Cluster(World(nodes, [JOB, dataclasses.replace(JOB, name="short", duration=5)]))
    assert {name: make(0)(cluster) for name, make in BASELINES.items() if name != "random"} == {
        "first-fit": Place(0, (0,)),
        "best-fit": Place(0, (1,)),
        "shortest-job-first": Place(1, (1,)),
    }
    assert len({BASELINES["random"](seed)(cluster) for seed in range(20)}) == 4


def test_baselines_finish_within_the_limit_and_the_best_within_the_steps(sample):
    for level, seed in sample(WORLDS, 31):
        world = generate(level, seed)
        scores = [final_score(play(world, make(0))) for make in BASELINES.values()]
        assert max(score.reward for score in scores) == pytest.approx(0.8)
        assert not any(s.parts["overload_minutes"] or s.parts["unfinished_jobs"] for s in scores)
        assert len(best_baseline(world).moves) < 80


def test_a_job_too_large_for_the_limit_still_runs_and_earns_par():
    cluster = play(World(NODES[:1], [dataclasses.replace(JOB, cpus=10)]), first_fit)
    assert (cluster.totals.overload_minutes, final_score(cluster).reward) == (30, 0.8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: World(NODES, [dataclasses.replace(JOB, gpus=1)]), "j needs .* fits none"),
        (lambda: World(NODES, [dataclasses.replace(JOB, span=3)]), "on 3 node.* fits 2"),
        (lambda: World(NODES, [JOB, JOB]), "two jobs are named 'j'"),
        (lambda: World(NODES, []), "at least one node and one job"),
        (lambda: World(NODES, [JOB], [Fault("failure", "c", 0, 1)]), "'c', which is no node"),
        (lambda: dataclasses.replace(JOB, duration=float("nan")), "j: duration must be finite"),
        (lambda: Node("c", 0, 1), "c: cpus must be"),
        (lambda: Fault("failure", "a", 2, 1), "start < end"),
        (lambda: generate(4, 0), "one of 1, 2, 3, not 4"),
    ],
)
def test_a_bad_world_is_refused_with_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
