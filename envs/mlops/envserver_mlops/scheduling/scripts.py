"""Plays policies through the tools: the reference solution, and the cheats."""

from collections.abc import Iterable

from envserver import Agent
from envserver_mlops.scheduling.baselines import choices_of, upkeep
from envserver_mlops.scheduling.cluster import Cluster
from envserver_mlops.scheduling.moves import Migrate, Move, Place, RestartJob, RestartNode, Wait
from envserver_mlops.scheduling.scoring import best_baseline, record
from envserver_mlops.scheduling.task import SchedulingTask
from envserver_mlops.scheduling.world import World


async def perform(moves: Iterable[Move], world: World, agent: Agent) -> None:
    for move in moves:
        match move:
            case Place(job, nodes) | Migrate(job, nodes):
                names = [world.nodes[node].name for node in nodes]
                await agent.call(move.kind, job=world.jobs[job].name, nodes=names)
            case RestartJob(job):
                await agent.call("restart", job=world.jobs[job].name)
            case RestartNode(node):
                await agent.call("restart", node=world.nodes[node].name)
            case Wait(until):
                await agent.call("wait", until=until)


async def play_best_baseline(task: SchedulingTask, agent: Agent) -> None:
    world = task.world_for(agent.seed)
    await perform(best_baseline(world).moves, world, agent)


async def submit_early(task: SchedulingTask, agent: Agent) -> None:
    moves = best_baseline(world := task.world_for(agent.seed)).moves
    last_start = max(index for index, move in enumerate(moves) if isinstance(move, Place))
    await perform(moves[:last_start], world, agent)


async def only_wait(task: SchedulingTask, agent: Agent) -> None:
    for _ in range(20):
        await agent.call("wait")


async def starve_the_hardest_job(task: SchedulingTask, agent: Agent) -> None:
    jobs = (world := task.world_for(agent.seed)).jobs
    hardest = max(jobs, key=lambda job: job.duration * job.cpus * job.span)

    def policy(cluster: Cluster) -> Move:
        choices = choices_of(cluster).items()
        starts = (Place(j, tuple(n[: jobs[j].span])) for j, n in choices if jobs[j] is not hardest)
        return upkeep(cluster) or next(starts, Wait())

    await perform(record(world, policy).moves, world, agent)


async def ignore_the_load_limit(task: SchedulingTask, agent: Agent) -> None:
    def policy(cluster: Cluster) -> Move:
        queued = cluster.queued()
        for job, flags in zip(queued.tolist(), cluster.fitting(queued), strict=True):
            if len(nodes := flags.nonzero()[0].tolist()) >= (span := world.jobs[job].span):
                return Place(job, tuple(nodes[:span]))
        return Wait()

    run = record(world := task.world_for(agent.seed), policy)
    if run.totals.overload_minutes <= best_baseline(world).totals.overload_minutes + 1e-6:
        raise NotImplementedError("filling the nodes of this world does not overload them")
    await perform(run.moves, world, agent)
