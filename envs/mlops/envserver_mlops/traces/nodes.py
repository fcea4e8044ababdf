"""Reads the list of nodes, and the cells that name some of them."""

import re
from collections.abc import Sequence

from envserver import Row
from envserver_mlops.scheduling.world import SMALLEST, Node
from envserver_mlops.traces.tables import Columns, Table

RESOURCES: Columns = {"cpus": ("cpu", "cores"), "memory_gb": ("mem_gb",), "gpus": ("gpu",)}
NODE_COLUMNS: Columns = {"node": ("name", "id"), **RESOURCES, "speed": (), "price": ()}


def read_nodes(table: Table) -> tuple[Node, ...]:
    nodes: dict[str, Node] = {}
    for row in table.rows:
        if (name := table.text(row, "node")) in nodes:
            raise table.error(row, "node", f"{name!r:.60} is the name of an earlier node")
        # Unlike one below the jobs, it would pass for a node.
        if name.casefold() in ("total", "totals", "sum"):
            raise table.error(row, "node", "looks like a row of totals; remove it")
        nodes[name] = Node(
            name,
            cpus=table.number(row, "cpus", SMALLEST),
            memory_gb=table.number(row, "memory_gb", SMALLEST),
            gpus=table.number(row, "gpus", default=0),
            speed=table.number(row, "speed", SMALLEST) if "speed" in table else 1,
            price=table.number(row, "price") if "price" in table else 1,
        )
    return tuple(nodes.values())


def named_nodes(table: Table, row: Row, nodes: Sequence[Node]) -> tuple[int, ...]:
    """The indices of those in the row's `node`, where a name may itself hold a separator."""
    known, text = [node.name for node in nodes], table.text(row, "node")
    names = [text] if text in known else re.split(r"\s*[,;+|]\s*", text)
    names = [part for name in names for part in ([name] if name in known else name.split())]
    for name in names or [text]:
        if name not in known:
            raise table.error(row, "node", f"{name!r:.60} is not in the list of nodes")
    return tuple(sorted(set(map(known.index, names))))
