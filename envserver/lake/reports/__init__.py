"""What can be learnt from many episodes. Each report is a list of rows, the most telling first."""

import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from envserver.lake.errors import LakeError
from envserver.lake.filters import label
from envserver.lake.likeness import NEAR, alike, by_task
from envserver.lake.names import Report
from envserver.lake.sql import literal
from envserver.lake.store.rows import Row
from envserver.lake.tables import Tables

GROUP = "environment, task_id, seed, run, group_id, parent_id, parent_steps"
"""Episodes that began alike, and whose rewards a trainer compares."""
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
    if name in _TOTALS:
        query = _totals(name, by or ("environment", "model"))
    else:
        query = Path(__file__).with_name(f"{name}.sql").read_text().replace("$group", GROUP)
    return tables.rows(
        f"WITH chosen AS (FROM episodes WHERE {condition}) FROM ({query} LIMIT {literal(limit)})"
    )


def _totals(name: str, by: Sequence[str]) -> str:
    keys = []
    for key in by:
        if key not in _BY and not key.startswith("label."):
            raise LakeError(f"Cannot group by {key!r}. Choose from: {', '.join(_BY)}, label.NAME.")
        title = '"' + key.replace('"', '""') + '"'
        keys.append(f"{_BY.get(key) or label(key.removeprefix('label.'))} AS {title}")
    positions = ", ".join(str(number + 1) for number in range(len(keys)))
    return f"""
        SELECT {", ".join(keys)}, count(*) AS episodes, {_TOTALS[name]}
        FROM chosen GROUP BY {positions} ORDER BY {positions}
    """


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
