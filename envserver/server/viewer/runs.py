"""The newest runs, each with the points of its reward's plot."""

from pathlib import Path
from typing import Any

from envserver.lake import Lake

RUNS = 60
WIDTH, HEIGHT = 300, 90


def runs_of(lake: Lake, condition: str) -> list[dict[str, Any]]:
    query = Path(__file__).with_suffix(".sql").read_text()
    runs = lake.sql(f"WITH chosen AS (FROM episodes WHERE {condition}) FROM ({query} LIMIT {RUNS})")
    return [run | {"points": _points(run["means"] or [])} for run in runs]


def _points(means: list[float]) -> list[tuple[float, float, float]]:
    """Each has its position in the picture, and its value."""
    gaps = len(means) - 1
    return [
        (round(WIDTH * (number / gaps if gaps else 0.5), 1), round(HEIGHT * (1 - mean), 1), mean)
        for number, mean in enumerate(means)
    ]
