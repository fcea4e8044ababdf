"""What a cluster is made of and what will befall it, as plain data. Times are in minutes."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

FaultKind = Literal["failure", "full_disk", "partition"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
SMALLEST = 0.001
"""Resources are counted in whole multiples of this, so that their sums are exact."""


@dataclass(frozen=True)
class Node:
    name: str
    cpus: float
    memory_gb: float
    gpus: float = 0
    speed: float = 1
    """A job takes its duration divided by this."""
    price: float = 1
    """Dollars an hour, paid while it has any job."""

    def __post_init__(self) -> None:
        _require(self, SMALLEST, "cpus", "memory_gb", "speed")
        _require(self, 0, "gpus", "price")


@dataclass(frozen=True)
class Job:
    """It needs `cpus`, `memory_gb` and `gpus` on each of `span` nodes at once."""

    name: str
    arrival: float
    duration: float
    """At speed 1. A job runs at the speed of its slowest node."""
    cpus: float
    memory_gb: float
    gpus: float = 0
    span: int = 1
    leak_gb: float = 0
    """What its memory grows by every five minutes, until it is restarted or killed."""

    def __post_init__(self) -> None:
        _require(self, SMALLEST, "duration", "cpus")
        _require(self, 0, "arrival", "memory_gb", "gpus", "leak_gb")
        if self.span < 1 or self.span % 1:
            raise ValueError(f"{self.name}: span must be a whole number from 1, not {self.span}")

    def fits(self, node: Node) -> bool:
        """When that node is empty."""
        return (
            self.cpus <= node.cpus and self.memory_gb <= node.memory_gb and self.gpus <= node.gpus
        )


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    node: str
    start: float
    end: float

    def __post_init__(self) -> None:
        if self.kind not in FAULT_KINDS:
            raise ValueError(f"a fault is one of {', '.join(FAULT_KINDS)}, not {self.kind!r}")
        if not 0 <= self.start < self.end < math.inf:
            raise ValueError(f"the {self.kind} of {self.node} needs 0 <= start < end, both finite")


@dataclass(frozen=True)
class World:
    """Raises ValueError for one in which some job could never run."""

    nodes: tuple[Node, ...]
    jobs: tuple[Job, ...]
    faults: tuple[Fault, ...] = ()

    def __post_init__(self) -> None:
        for field in ("nodes", "jobs", "faults"):  # given as lists, it could not be hashed
            object.__setattr__(self, field, tuple(getattr(self, field)))
        if not (self.nodes and self.jobs):
            raise ValueError("a world needs at least one node and one job")
        nodes = [node.name for node in self.nodes]
        for kind, names in (("node", nodes), ("job", [job.name for job in self.jobs])):
            if len(set(names)) < len(names):
                raise ValueError(f"two {kind}s are named {Counter(names).most_common(1)[0][0]!r}")
        for fault in self.faults:
            if fault.node not in nodes:
                raise ValueError(f"a {fault.kind} is on {fault.node!r}, which is no node")
        for job in self.jobs:
            if (count := sum(map(job.fits, self.nodes))) < job.span:
                raise ValueError(
                    f"{job.name} needs {job.cpus:g} CPUs, {job.memory_gb:g} GB and {job.gpus:g} "
                    f"GPUs on {job.span} node(s), and fits {count or 'none'}"
                )


def _require(item: Node | Job, least: float, *fields: str) -> None:
    for field in fields:
        if not least <= (value := getattr(item, field)) < math.inf:
            raise ValueError(
                f"{item.name}: {field} must be finite and {least} or more, not {value}"
            )
