"""APPS, and TACO, which adds limits in words and has difficulties of its own."""

import math
import re

from envserver import Row, Task, TaskFormat
from envserver_coding.programs.formats.either import task_of
from envserver_coding.programs.formats.published import MEMORY_MB, Published, level_among
from envserver_coding.programs.formats.solutions import solutions_in
from envserver_coding.programs.task import DEFAULT_MEMORY_MB
from envserver_coding.rows import optional_text

# What both graders allow. TACO's stated limits are the contests' own, and were set for C++.
TIME_S = 4.0
_SECONDS = {"": 1, "s": 1, "ms": 1e-3, "mi": 1e-3}
_MEGABYTES = {"": 1, "m": 1, "g": 1024, "k": 1 / 1024, "b": 1 / 1024**2}
# The last number, since some are ranges such as "1 - 2 seconds".
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d+)?) *([a-z]*)\D*$")


def parse(row: Row) -> Task:
    memory_mb = _limit(row, "memory_limit", _MEGABYTES)
    given = Published(
        statement=row.text("question"),
        statement_field="question",
        tests=row.nested("input_output"),
        tests_field="input_output",
        time_limit_s=max(_limit(row, "time_limit", _SECONDS), TIME_S),
        memory_mb=max(math.ceil(memory_mb), DEFAULT_MEMORY_MB) if memory_mb else MEMORY_MB,
        starter=optional_text(row, "starter_code") or "",
        solutions=solutions_in(row),
    )
    return task_of(row, given)


def identify(row: Row) -> dict[str, object]:
    in_apps = level_among(row, "introductory", "interview", "competition")
    in_taco = level_among(row, "easy", "medium", "medium_hard", "hard", "very_hard")
    return {"id": optional_text(row, "problem_id"), "level": in_apps or in_taco}


def _limit(row: Row, field: str, units: dict[str, float]) -> float:
    """0 if there is none."""
    text = (optional_text(row, field) or "none").strip().lower()
    if text in ("none", "null"):
        return 0
    if amount := _AMOUNT.search(text[-60:]):
        for unit in (amount[2][:2], amount[2][:1]):
            if unit in units:
                return float(amount[1]) * units[unit]
    raise row.error(field, f"expected a number and its unit, found {text!r:.60}")


FORMAT = TaskFormat("APPS or TACO", ("question", "input_output"), parse, identify=identify)
