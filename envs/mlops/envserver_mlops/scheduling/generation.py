"""Draws a world from a level and a seed."""

import random
from typing import NamedTuple

from envserver_mlops.scheduling.world import Fault, Job, Node, World


class Level(NamedTuple):
    nodes: int
    jobs: int
    spanning: int = 0
    leaks: int = 0
    failures: int = 0
    full_disks: int = 0
    partitions: int = 0


LEVELS = {
    1: Level(nodes=4, jobs=12),
    2: Level(nodes=6, jobs=18, spanning=2, leaks=1, failures=1, full_disks=1),
    3: Level(nodes=8, jobs=24, spanning=4, leaks=3, failures=2, full_disks=1, partitions=1),
}
# CPUs, memory, GPUs, and dollars an hour at speed 1.
MACHINES = {
    "gpu": (32, 128, 4, 8.0),
    "cpu": (32, 64, 0, 2.0),
    "mem": (16, 256, 0, 3.0),
    "small": (8, 32, 0, 0.6),
}
# A level of n nodes has the first n.
FLEET = ("gpu", "cpu", "mem", "small", "gpu", "cpu", "gpu", "small")
# The choices of CPUs, memory and GPUs, and the range of minutes. Each fits within the load limit.
WORKLOADS = {
    "eval": ((2, 4, 6), (4, 8, 16), (0,), (4, 15)),
    "build": ((8, 12, 20), (8, 16, 32), (0,), (10, 40)),
    "etl": ((4, 6, 8), (48, 72, 96), (0,), (15, 50)),
    "tune": ((4, 8), (16, 32), (1, 2), (10, 45)),
    "train": ((8, 12), (32, 48), (2, 4), (25, 60)),
}
SINGLE_NODE_WORK = ("eval", "eval", "build", "build", "etl", "tune")
ARRIVAL_PERIOD = 60


def generate(level: int, seed: int | str) -> World:
    """Worlds of one level have the same numbers of nodes, jobs and faults."""
    if level not in LEVELS:
        raise ValueError(f"the level must be one of {', '.join(map(str, LEVELS))}, not {level!r}")
    size, draw = LEVELS[level], random.Random(f"scheduling/{level}/{seed}")
    nodes = _nodes(size, draw)
    return World(nodes, _jobs(size, draw), _faults(size, nodes, draw))


def _nodes(size: Level, draw: random.Random) -> tuple[Node, ...]:
    nodes = []
    for number, kind in enumerate(draw.sample(FLEET[: size.nodes], size.nodes), 1):
        cpus, memory_gb, gpus, price = MACHINES[kind]
        speed = draw.choice((0.8, 1.0, 1.25, 1.6))
        price = round(price * speed * draw.uniform(0.7, 1.3), 1)
        nodes.append(Node(f"n{number}", cpus, memory_gb, gpus, speed, price))
    return tuple(nodes)


def _jobs(size: Level, draw: random.Random) -> tuple[Job, ...]:
    # Jobs come in bursts, which makes their order matter and spares a model steps.
    bursts = [0, *draw.sample(range(1, ARRIVAL_PERIOD), size.jobs // 4)]
    arrivals = sorted([0, *draw.choices(bursts, k=size.jobs - 1)])
    kinds = ["train"] * size.spanning + draw.choices(SINGLE_NODE_WORK, k=size.jobs - size.spanning)
    draw.shuffle(kinds)
    durations = [draw.randint(*WORKLOADS[kind][3]) for kind in kinds]
    longer_half = sorted(range(size.jobs), key=durations.__getitem__)[size.jobs // 2 :]
    leaking = draw.sample(longer_half, size.leaks)

    jobs = []
    for index, kind in enumerate(kinds):
        cpus, memory_gb, gpus = map(draw.choice, WORKLOADS[kind][:3])
        span = 2 if kind == "train" else 1
        leak_gb = draw.choice((6, 12, 18)) if index in leaking else 0
        name, arrival, duration = f"j{index + 1}", arrivals[index], durations[index]
        jobs.append(Job(name, arrival, duration, cpus, memory_gb, gpus, span, leak_gb))
    return tuple(jobs)


def _faults(size: Level, nodes: tuple[Node, ...], draw: random.Random) -> tuple[Fault, ...]:
    def period(shortest: int, longest: int) -> tuple[int, int]:
        start = draw.randint(15, ARRIVAL_PERIOD + 15)
        return start, start + draw.randint(shortest, longest)

    names = [node.name for node in nodes]
    faults = [Fault("failure", name, *period(10, 30)) for name in draw.sample(names, size.failures)]
    for name in draw.sample(names, size.full_disks):
        faults.append(Fault("full_disk", name, *period(60, 90)))
    for _ in range(size.partitions):
        start, end = period(10, 25)
        faults += [Fault("partition", name, start, end) for name in draw.sample(names, 2)]
    return tuple(faults)
