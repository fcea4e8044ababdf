"""What can be learnt from many episodes. Each report is a list of rows, the most telling first."""

import functools
import heapq
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from envserver.lake.errors import LakeError
from envserver.lake.estimates import ks_up_to, pass_at
from envserver.lake.filters import label
from envserver.lake.likeness import NEAR, alike, by_task
from envserver.lake.names import Report
from envserver.lake.sql import literal
from envserver.lake.store.rows import Row
from envserver.lake.tables import Tables

GROUP = "environment, task_id, seed, run, group_id, parent_id, parent_steps"
"""Episodes that began alike, and whose rewards a trainer compares."""
LARGEST_K = 256
_BY = {
    **{name: name for name in ("model", "environment", "run", "split", "level", "status")},
    "version": "environment_version",
    "task": "task_id",
    "kind": "task_kind",
    "step": "training_step",
    "day": "strftime(started, '%Y-%m-%d')",
    "hour": "strftime(started, '%Y-%m-%d %H:00')",
}
_TOTALS = {
    "rewards": """
        avg(reward) AS mean_reward, stddev_pop(reward) AS spread,
        count_if(result = 'passed') / nullif(count(reward), 0) AS pass_rate,
        count_if(result = 'unscored') AS unscored
    """,
    "costs": """
        sum(steps) AS steps, sum(cpu_s) AS cpu_s, sum(prompt_tokens) AS prompt_tokens,
        sum(completion_tokens) AS completion_tokens, sum(record_bytes) AS record_bytes,
        sum(blob_bytes) AS blob_bytes
    """,
}


def report(tables: Tables, name: str, condition: str, by: Sequence[str], limit: int) -> list[Row]:
    if by and name not in _TOTALS:
        raise LakeError("Only `rewards` and `costs` can be grouped by something else.")
    if name == "duplicates":
        return _duplicates(tables, condition, limit)
    if name not in get_args(Report):
        choices = ", ".join(get_args(Report))
        raise LakeError(f"There is no report {name!r}. Choose from: {choices}.")
    ask = functools.partial(_rows, tables, condition, limit)
    if name not in _TOTALS:
        return ask(Path(__file__).with_name(f"{name}.sql").read_text().replace("$group", GROUP))
    keys = _keys(by or ("environment", "model"))
    selected = ", ".join(f"{value} AS {title}" for title, value in keys.items())
    positions = ", ".join(str(number + 1) for number in range(len(keys)))
    rows = ask(f"""
        SELECT {selected}, count(*) AS episodes, {_TOTALS[name]}
        FROM chosen GROUP BY {positions} ORDER BY {positions}
    """)
    if name == "costs":
        return rows
    tallies = ask(f"""
        SELECT * EXCLUDE (tries, passes), list([tries, passes]) FILTER (tries > 0) AS tallies
        FROM (
            SELECT {selected}, count(reward) AS tries, count(*) FILTER (result = 'passed') AS passes
            FROM chosen GROUP BY {positions}, environment, task_id, level
        )
        GROUP BY {positions} ORDER BY {positions}
    """)
    return _with_pass_at_k(rows, tallies, len(keys))


def _rows(tables: Tables, condition: str, limit: int, query: str) -> list[Row]:
    return tables.rows(
        f"WITH chosen AS (FROM episodes WHERE {condition}) FROM ({query} LIMIT {literal(limit)})"
    )


def _keys(by: Sequence[str]) -> dict[str, str]:
    """Each column's title and value, in SQL."""
    keys = {}
    for key in by:
        if key not in _BY and not key.startswith("label."):
            raise LakeError(f"Cannot group by {key!r}. Choose from: {', '.join(_BY)}, label.NAME.")
        title = '"' + key.replace('"', '""') + '"'
        keys[title] = _BY.get(key) or label(key.removeprefix("label."))
    return keys


def _with_pass_at_k(rows: list[Row], tallies: list[Row], keys: int) -> list[Row]:
    """A k that few of a row's tasks reach would speak only for those, so it is left empty."""

    def key_of(row: Row) -> tuple[object, ...]:
        return tuple(row.values())[:keys]

    tasks = {key_of(each): each["tallies"] for each in tallies if each["tallies"]}
    sizes = {key: statistics.median_high(tries for tries, _ in own) for key, own in tasks.items()}
    ks = ks_up_to(min(max(sizes.values(), default=1), LARGEST_K))
    for row, k in itertools.product(rows, ks):
        key = key_of(row)
        rate = pass_at(k, tasks[key]) if k <= sizes.get(key, 0) else None
        row[f"pass@{k}"] = rate and rate.value
    return rows


def _duplicates(tables: Tables, condition: str, limit: int) -> list[Row]:
    episodes = tables.stream(
        "SELECT environment, task_id, trajectory_id, calls_hash, sketch FROM episodes "
        f"WHERE {condition} AND steps > 0 ORDER BY environment, task_id, trajectory_id"
    )
    groups = (group for task in by_task(episodes) for group in alike(task, NEAR) if len(group) > 1)
    return [
        {
            "episodes": len(group),
            "variants": len({episode["calls_hash"] for episode in group}),
            "environment": group[0]["environment"],
            "task_id": group[0]["task_id"],
            "trajectory_ids": [episode["trajectory_id"] for episode in group],
        }
        for group in heapq.nlargest(limit, groups, key=len)
    ]
