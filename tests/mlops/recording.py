"""Generates workloads, and writes down what a policy does with them as a recorded trace."""

import csv
import random
from datetime import datetime, timedelta

from envserver_mlops.scheduling.cluster import play
from envserver_mlops.scheduling.generation import SINGLE_NODE_WORK, WORKLOADS, generate
from envserver_mlops.scheduling.moves import Place
from envserver_mlops.scheduling.world import Fault, Job, World

NODES = generate(2, "traces").nodes
MONDAY = datetime(2026, 3, 16, 8)


def workload(seed, jobs, gap=5.0, failures=0):
    """Jobs come `gap` minutes apart on average, at whole seconds."""
    draw, arrival, made = random.Random(seed), 0, []
    for number in range(jobs):
        kind = draw.choice((*SINGLE_NODE_WORK * 3, "train"))
        *needs, minutes = WORKLOADS[kind]
        duration, span = draw.randint(*minutes) + draw.choice((0, 0.5)), 1 + (kind == "train")
        made.append(Job(f"{kind}-{number}", arrival / 60, duration, *map(draw.choice, needs), span))
        arrival += round(draw.expovariate(1 / gap / 60))
    starts = sorted(draw.randrange(arrival // 60) for _ in range(failures))
    faults = [Fault("failure", draw.choice(NODES).name, start, start + 20) for start in starts]
    return World(NODES, made, faults)


def record(world, policy, folder):
    """Gives the paths of the jobs, the nodes and the faults."""
    rows = []

    def noting(cluster):
        if isinstance(move := policy(cluster), Place):
            job, names = world.jobs[move.job], " ".join(world.nodes[n].name for n in move.nodes)
            needs = job.duration, job.cpus, job.memory_gb, job.gpus
            rows.append((job.name, _date(job.arrival), *needs, names, _date(cluster.now)))
        return move

    play(world, noting)
    order = {job.name: index for index, job in enumerate(world.jobs)}
    rows.sort(key=lambda row: order[row[0]])
    nodes = [(n.name, n.cpus, n.memory_gb, n.gpus, n.speed, n.price) for n in world.nodes]
    faults = [(each.node, each.kind, _date(each.start), _date(each.end)) for each in world.faults]
    return (
        _write(folder / "trace.csv", "job arrival duration cpus memory_gb gpus node start", rows),
        _write(folder / "nodes.csv", "node cpus memory_gb gpus speed price", nodes),
        _write(folder / "faults.csv", "node kind start end", faults) if faults else None,
    )


def _date(minute):
    return MONDAY + timedelta(seconds=round(minute * 60))


def _write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])
    return path
