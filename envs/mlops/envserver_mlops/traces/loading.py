"""Reads a recorded trace: its jobs, its nodes, its faults and the decisions that were made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver import TaskFileError, TaskSource
from envserver_mlops.scheduling.world import FAULT_KINDS, Fault, Node, World
from envserver_mlops.traces.clock import Clock
from envserver_mlops.traces.jobs import JOB_COLUMNS, Attempt, read_jobs
from envserver_mlops.traces.nodes import NODE_COLUMNS, named_nodes, read_nodes
from envserver_mlops.traces.tables import Columns, Table

_FAULT_COLUMNS: Columns = {"node": (), "kind": (), "start": (), "end": ("finish",)}


class TraceError(ValueError):
    """A trace or a policy cannot be evaluated. One line says why."""


@dataclass(frozen=True)
class Trace:
    """Its jobs are in order of arrival, and its times are minutes from the first."""

    world: World
    recorded: tuple[tuple[Attempt, ...], ...] = ()
    """Each job's attempts, in order. Empty if the trace has no decisions."""
    notes: tuple[str, ...] = ()


def load_trace(
    jobs: str | Path,
    nodes: str | Path,
    faults: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> Trace:
    """`columns` names the column of each field that `jobs` calls something else.

    Raises TraceError, which names the file, the row and the column.
    """
    try:
        source = TaskSource(Path(jobs), columns or {})
        return read_trace(source, Path(nodes), None if faults is None else Path(faults))
    except TaskFileError as error:
        raise TraceError(str(error)) from error


def read_trace(source: TaskSource, nodes_path: Path, faults_path: Path | None) -> Trace:
    """Raises the errors of `TaskSource`, which envserver's commands print as one line."""
    table, node_table = Table(source, JOB_COLUMNS), Table(TaskSource(nodes_path), NODE_COLUMNS)
    tables = [table, node_table]
    nodes, clock = read_nodes(node_table), Clock(table)
    entries = read_jobs(table, nodes, clock)
    faults: list[Fault] = []
    if faults_path is not None:
        tables.append(Table(TaskSource(faults_path), _FAULT_COLUMNS))
        faults = _faults(tables[-1], nodes, clock)
    notes = [f"Unused columns of {t.path.name}: {', '.join(t.unused)}." for t in tables if t.unused]
    if "price" not in node_table:
        notes.append(f"{nodes_path.name} has no prices, so each node costs 1 dollar an hour.")
    return Trace(
        World(nodes, tuple(job for job, _ in entries), tuple(faults)),
        tuple(attempts for _, attempts in entries if attempts),
        tuple(notes),
    )


def _faults(table: Table, nodes: Sequence[Node], clock: Clock) -> list[Fault]:
    faults, kinds = [], {kind.replace("_", " "): kind for kind in FAULT_KINDS}
    for row in table.rows:
        text = table.text(row, "kind")
        if not (kind := kinds.get(text.casefold().replace("_", " "))):
            expected = ", ".join(FAULT_KINDS)
            raise table.error(row, "kind", f"expected one of {expected}, found {text!r:.60}")
        start, end = clock.minute(table, row, "start"), clock.minute(table, row, "end")
        if end <= start:
            raise table.error(row, "end", "must be after the start")
        for node in named_nodes(table, row, nodes):
            if end > 0:
                faults.append(Fault(kind, nodes[node].name, max(start, 0), end))
    return faults
