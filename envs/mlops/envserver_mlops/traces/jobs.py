"""Reads the jobs of a trace, and the decisions that were recorded for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from envserver import Row
from envserver_mlops.scheduling.world import SMALLEST, Job, Node
from envserver_mlops.traces.clock import Clock
from envserver_mlops.traces.nodes import RESOURCES, named_nodes
from envserver_mlops.traces.tables import Columns, Table

JOB_COLUMNS: Columns = {
    "job": ("job_id", "id", "name"),
    "arrival": ("submit", "submit_time", "arrival_time"),
    "duration": (),
    **RESOURCES,
    "span": (),
    "leak_gb": (),
    "node": ("nodes",),
    "start": ("start_time",),
    "finish": ("end", "finish_time", "end_time"),
}


class Attempt(NamedTuple):
    start: float
    nodes: tuple[int, ...]


Entry = tuple[Job, tuple[Attempt, ...]]


def read_jobs(table: Table, nodes: Sequence[Node], clock: Clock) -> list[Entry]:
    """In order of arrival. A job that was started again has a row for each attempt."""
    entries: dict[str, Entry] = {}
    for row in table.rows:
        job, attempts = _entry(table, row, nodes, clock)
        if job.name in entries:
            job, attempts = _joined(table, row, entries[job.name], (job, attempts))
        entries[job.name] = job, attempts
    return sorted(entries.values(), key=lambda entry: entry[0].arrival)


def _joined(table: Table, row: Row, *entries: Entry) -> Entry:
    """The last attempt's row has the duration, since the others were cut short."""
    (first, _), (last, _) = sorted(entries, key=lambda entry: entry[1][-1:])
    attempts = tuple(sorted(attempt for _, each in entries for attempt in each))
    is_repeated = not attempts or len({attempt.start for attempt in attempts}) < len(attempts)
    if is_repeated or replace(first, duration=last.duration) != last:
        rule = "another attempt has the same arrival and resources, and another start"
        raise table.error(row, "job", f"{last.name!r:.60} is in an earlier row; {rule}")
    return last, attempts


def _entry(table: Table, row: Row, nodes: Sequence[Node], clock: Clock) -> Entry:
    name, arrival, attempt = table.text(row, "job"), clock.minute(table, row, "arrival"), None
    if "node" in table or "start" in table:
        attempt = Attempt(clock.minute(table, row, "start"), named_nodes(table, row, nodes))
        if attempt.start < arrival:
            raise table.error(row, "start", "is before the job's arrival")
    if attempt and "finish" in table and not table.has(row, "duration"):
        speed = min(nodes[node].speed for node in attempt.nodes)
        duration = (clock.minute(table, row, "finish") - attempt.start) * speed
        if duration < SMALLEST:
            raise table.error(row, "finish", "must be after the job's start")
    else:
        duration = table.minutes(row, "duration", SMALLEST)
    span = table.number(row, "span", 1, default=len(attempt.nodes) if attempt else 1)
    if span % 1:
        raise table.error(row, "span", f"must be a whole number of nodes, found {span:g}")
    cpus, memory_gb = table.number(row, "cpus", SMALLEST), table.number(row, "memory_gb")
    gpus, leak_gb = (table.number(row, field, default=0) for field in ("gpus", "leak_gb"))
    job = Job(name, arrival, duration, cpus, memory_gb, gpus, int(span), leak_gb)
    _check_fit(table, row, job, nodes)
    if attempt:
        _check_attempt(table, row, job, [nodes[node] for node in attempt.nodes])
    return job, (attempt,) if attempt else ()


def _check_fit(table: Table, row: Row, job: Job, nodes: Sequence[Node]) -> None:
    if (count := sum(map(job.fits, nodes))) >= job.span:
        return
    needs = f"{job.name!r:.60} needs {job.cpus:g} CPUs, {job.memory_gb:g} GB and {job.gpus:g} GPUs"
    if count:
        raise table.error(row, "span", f"{needs} on {job.span} nodes, and fits only {count}")
    for field in RESOURCES:
        if getattr(job, field) > (most := max(getattr(node, field) for node in nodes)):
            raise table.error(row, field, f"{needs}, and fits no node: the largest has {most:g}")
    raise table.error(row, "job", f"{needs}, and fits no node: none has all three")


def _check_attempt(table: Table, row: Row, job: Job, nodes: Sequence[Node]) -> None:
    if len(nodes) != job.span:
        raise table.error(row, "node", f"names {len(nodes)} node(s), but the span is {job.span}")
    for node in nodes:
        if not job.fits(node):
            raise table.error(row, "node", f"{job.name!r:.60} is too large for {node.name!r:.60}")
