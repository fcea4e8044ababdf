"""Matches a row to a task without asking the server, and makes sure that it is the same task."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from envserver_client.errors import RequestError
from envserver_client.server import Server


@dataclass(frozen=True)
class KnownTask:
    split: str
    prompt: str


def digest_of(task: Mapping[str, Any]) -> str:
    """Two files may use the same ids, and grading one's row by the other would go unnoticed."""
    return hashlib.sha256(json.dumps([task["prompt"], task["files"]]).encode()).hexdigest()[:12]


class TaskIndex:
    def __init__(self, name: str) -> None:
        self._name = name
        self._tasks: dict[tuple[str, str | None], KnownTask] = {}

    @classmethod
    async def of(cls, name: str, server: Server) -> Self:
        index = cls(name)
        for split in await server.splits():
            for task in await server.tasks(split):
                for digest in (digest_of(task), None):
                    known = KnownTask(split, task["prompt"])
                    index._tasks.setdefault((task["task_id"], digest), known)
        return index

    def find(self, row: Mapping[str, Any]) -> KnownTask:
        task_id = str(row["task_id"])
        if task := self._tasks.get((task_id, row.get("task_digest"))):
            return task
        problem = "another task with the id" if (task_id, None) in self._tasks else "no task"
        raise RequestError(
            f"{self._name} has {problem} {task_id!r}. Give `trl.dataset` the same url= and tasks= "
            "as the function that grades it. To evaluate, use split= or holdout=."
        )


def reset_arguments(
    row: Mapping[str, Any],
    task: KnownTask | None,
    own_labels: Mapping[str, object],
    found_labels: Mapping[str, object],
) -> dict[str, object]:
    """Of a row's columns, only `task_id`, `task_digest` and `seed` matter."""
    seed = row.get("seed")
    if seed is None and task is not None:
        seed = 0  # a group must share its start
    # The same on every rank, since a group can span them.
    group = f"{found_labels.get('step', '')}/{row.get('task_id')}/{seed}"
    labels = {**found_labels, **({} if seed is None else {"group": group}), **own_labels}
    chosen = {"task_id": str(row["task_id"]), "split": task.split} if task else {}
    return {**chosen, "seed": seed, "labels": labels}
