"""Two runs beside each other, paired by task."""

import statistics
from dataclasses import asdict, dataclass

from envserver.lake.errors import LakeError
from envserver.lake.estimates import paired_interval
from envserver.lake.sql import literal
from envserver.lake.store.rows import Row
from envserver.lake.tables import Tables

RUNS_NAMED = 10
ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class _Line:
    """One task, or all that both runs have scored. Both kinds have every column, for CSV."""

    environment: str | None = None
    task_id: str | None = None
    level: int | None = None
    a: float
    b: float
    difference: float
    low: float | None = None
    high: float | None = None
    tasks: int = 1
    better: int
    worse: int
    only_a: int = 0
    only_b: int = 0
    episodes_a: int
    episodes_b: int
    unscored_a: int
    unscored_b: int
    edited: int
    """Paired tasks that were played in more than one version, under the same id."""


def compare(tables: Tables, a: str, b: str, condition: str) -> list[Row]:
    """The whole comparison, and then each task that changed, from the worst loss on."""
    tasks = tables.rows(f"""
        SELECT environment, task_id, level, {_columns_of("a", a)}, {_columns_of("b", b)},
            (count(DISTINCT task_version) FILTER (reward IS NOT NULL) > 1)::INTEGER AS edited
        FROM episodes WHERE {condition} AND run IN ({literal(a)}, {literal(b)})
        GROUP BY environment, task_id, level ORDER BY environment, task_id, level
    """)
    for side, run in (("a", a), ("b", b)):
        if all(task[side] is None for task in tasks):
            raise LakeError(_why_nothing_is_scored(tables, run))
    pairs = [_paired(task) for task in tasks if None not in (task["a"], task["b"])]
    if not pairs:
        raise LakeError(
            f"The runs {a!r} and {b!r} have no scored task in common. "
            "Play both on the same environment, split and level."
        )
    changed = sorted((pair for pair in pairs if pair.difference), key=lambda pair: pair.difference)
    return [asdict(line) for line in (_whole(tasks, pairs), *changed)]


def _columns_of(side: str, run: str) -> str:
    own = f"run = {literal(run)}"
    return f"""
        avg(reward) FILTER ({own}) AS {side},
        count(reward) FILTER ({own}) AS episodes_{side},
        count(*) FILTER ({own} AND reward IS NULL) AS unscored_{side}
    """


def _paired(task: Row) -> _Line:
    gain = task["b"] - task["a"]
    gain = gain if abs(gain) > ROUNDING else 0.0
    return _Line(**task, difference=gain, better=int(gain > 0), worse=int(gain < 0))


def _whole(tasks: list[Row], pairs: list[_Line]) -> _Line:
    low, high = paired_interval([pair.difference for pair in pairs])
    return _Line(
        a=statistics.fmean(pair.a for pair in pairs),
        b=statistics.fmean(pair.b for pair in pairs),
        difference=statistics.fmean(pair.difference for pair in pairs),
        low=low,
        high=high,
        tasks=len(pairs),
        better=sum(pair.better for pair in pairs),
        worse=sum(pair.worse for pair in pairs),
        only_a=sum(task["a"] is not None for task in tasks) - len(pairs),
        only_b=sum(task["b"] is not None for task in tasks) - len(pairs),
        episodes_a=sum(pair.episodes_a for pair in pairs),
        episodes_b=sum(pair.episodes_b for pair in pairs),
        unscored_a=sum(task["unscored_a"] for task in tasks),
        unscored_b=sum(task["unscored_b"] for task in tasks),
        edited=sum(pair.edited for pair in pairs),
    )


def _why_nothing_is_scored(tables: Tables, run: str) -> str:
    rows = tables.rows(
        "SELECT run FROM episodes WHERE run IS NOT NULL GROUP BY run "
        f"ORDER BY run = {literal(run)} DESC, max(started) DESC LIMIT {RUNS_NAMED}"
    )
    names = [row["run"] for row in rows]
    if run in names:
        return f"The run {run!r} has no scored episode that matches."
    newest = f" The newest are {', '.join(map(repr, names))}." if names else ""
    return f"There is no run {run!r}. `envserver run --name` names one.{newest}"
