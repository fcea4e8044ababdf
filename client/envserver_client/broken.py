"""What a user is told of the tasks that a server lists as broken."""

from collections.abc import Iterable, Mapping
from typing import Any

MOST_NAMED = 10


def skipping_notice(tasks: Iterable[Mapping[str, Any]]) -> str:
    broken = [task["task_id"] for task in tasks if task.get("broken")]
    names = ", ".join(broken[:MOST_NAMED]) + ", ..." * (len(broken) > MOST_NAMED)
    return f"Broken tasks are skipped ({len(broken)}): {names}. `envserver tasks` says why."
