"""The text that a model reads. It is terse, since a trainer may show only 2 KiB of a result."""

import numpy as np

from envserver_mlops.scheduling.arrays import CPUS, MEMORY, UNSEEN
from envserver_mlops.scheduling.cluster import Cluster
from envserver_mlops.scheduling.rules import GRACE, LOAD_LIMIT, WEIGHTS
from envserver_mlops.scheduling.world import SMALLEST

CONDITIONS = ("DOWN", "DISK FULL", "CUT OFF", "ERRORS")
MOST_JOBS = 40
"""That are listed, of those queued and of those running."""


def minute(time: float) -> str:
    return f"{time:.1f}".removesuffix(".0")


def overview(cluster: Cluster, *, brief: bool = False) -> str:
    """If `brief`, it leaves out the running jobs that need no attention."""
    if cluster.is_complete:
        return f"Minute {minute(cluster.now)}. Every job has finished: submit."
    to_come = (cluster.simulator.status == UNSEEN).sum()
    lines = [
        f"Minute {minute(cluster.now)}. {len(cluster.running())} running, {to_come} yet to arrive.",
        "Nodes: CPUs, GB and GPUs used/total; speed; price an hour",
        *(node_line(cluster, node) for node in range(len(cluster.world.nodes))),
    ]
    if cluster.is_stalled:
        lines.insert(1, "Nothing more will happen until you place a job.")
    if queued := [_queued_line(cluster, job) for job in cluster.queued()[:MOST_JOBS]]:
        lines += ["Queued: CPUs, GB and GPUs a node; minutes of work; minutes since arrival"]
        lines += queued + _more(len(cluster.queued()))
    if running := [job for job in cluster.running() if not brief or _is_in_trouble(cluster, job)]:
        heading = "Running with a leak or on a troubled node" if brief else "Running"
        lines += [f"{heading}: CPUs, GB and GPUs a node; nodes; minutes to go"]
        lines += [_running_line(cluster, job) for job in running[:MOST_JOBS]] + _more(len(running))
    return "\n".join(lines)


def node_line(cluster: Cluster, index: int) -> str:
    state, node = cluster.simulator, cluster.world.nodes[index]
    amounts = zip(state.used[0, index], state.capacity[0, index], strict=True)
    use = " ".join(f"{used * SMALLEST:g}/{total * SMALLEST:g}" for used, total in amounts)
    notes = [CONDITIONS[kind] for kind in np.flatnonzero(state.health[0, :, index])]
    if state.is_hot()[0, index]:
        grace = minute(GRACE - state.hot_for[0, index])
        notes.append(f"ABOVE {LOAD_LIMIT:.0%}, {grace} minutes of grace left")
    return "; ".join([f"{node.name} {use}", f"x{node.speed:g}", f"${node.price:g}", *notes])


def metrics_of(cluster: Cluster) -> str:
    state, totals = cluster.simulator, cluster.totals
    lines = [f"Minute {minute(cluster.now)}. Penalty so far: {totals.penalty:.1f}"]
    for name, total, weight in zip(totals._fields, totals, WEIGHTS, strict=True):
        lines.append(f"{name} {total:.1f} (x{weight:g})")
    for node, shares in zip(cluster.world.nodes, state.shares()[0], strict=True):
        lines.append(f"{node.name} CPUs {shares[CPUS]:.0%}, memory {shares[MEMORY]:.0%}")
    for job in cluster.running():
        if growth := _growth(cluster, job):
            lines.append(f"{cluster.world.jobs[job].name} memory {growth}")
    return "\n".join(lines)


def _is_in_trouble(cluster: Cluster, job: int) -> bool:
    state = cluster.simulator
    troubled = state.health[0].any(0) | state.is_hot()[0]
    return bool((state.on[0, job] & troubled).any() or _growth(cluster, job))


def _queued_line(cluster: Cluster, index: int) -> str:
    job = cluster.world.jobs[index]
    span = f" on each of {job.span} nodes" if job.span > 1 else ""
    waited = minute(cluster.now - job.arrival)
    return f"{_needs(cluster, index)}{span}; {minute(job.duration)}; {waited}"


def _running_line(cluster: Cluster, job: int) -> str:
    state = cluster.simulator
    nodes = ",".join(cluster.world.nodes[node].name for node in np.flatnonzero(state.on[0, job]))
    (rate,) = state.rates(np.array([0]), np.array([job]))
    pause = max(state.paused_until[0, job] - cluster.now, 0)
    to_go = minute(pause + state.remaining[0, job] / rate) if rate else "STALLED"
    return "; ".join(filter(None, [_needs(cluster, job), nodes, to_go, _growth(cluster, job)]))


def _needs(cluster: Cluster, job: int) -> str:
    amounts = (f"{amount * SMALLEST:g}" for amount in cluster.simulator.need[0, job])
    return " ".join([cluster.world.jobs[job].name, *amounts])


def _growth(cluster: Cluster, job: int) -> str:
    leaked = cluster.simulator.need[0, job, MEMORY] - cluster.simulator.request[0, job, MEMORY]
    return f"{leaked * SMALLEST:g} GB above its request" if leaked else ""


def _more(count: int) -> list[str]:
    return [f"and {count - MOST_JOBS} more"] if count > MOST_JOBS else []
