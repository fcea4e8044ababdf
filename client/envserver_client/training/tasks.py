"""Matches a row to a task, and makes sure that it is the same task."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from envserver_client.background import blocking
from envserver_client.errors import RequestError
from envserver_client.large_splits import ask_patiently
from envserver_client.target import Target

# Of the tasks of a large source. It is more than any batch has.
MOST_KEPT = 10_000
SAMPLED = 50

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class KnownTask:
    split: str
    prompt: str
    tools: Sequence[str] | None = None
    """Their names. None for all of its environment's."""
    solution_tokens: int = 0

    @classmethod
    def of(cls, split: str, task: Mapping[str, Any]) -> Self:
        return cls(split, task["prompt"], task.get("tools"), task.get("solution_tokens", 0))


def digest_of(task: Mapping[str, Any]) -> str:
    """Two files may use the same ids, and grading one's row by the other would go unnoticed."""
    return hashlib.sha256(json.dumps([task["prompt"], task["files"]]).encode()).hexdigest()[:12]


def keep_newest(kept: dict[K, V], key: K, value: V) -> None:
    kept[key] = value
    if len(kept) > MOST_KEPT:
        kept.pop(next(iter(kept)), None)


class TaskIndex:
    def __init__(self, name: str, target: Target) -> None:
        self._name, self._target = name, target
        self._tasks: dict[str, dict[str, KnownTask]] = {}
        """By id and digest."""
        self._unlisted_splits: list[str] = []
        """Of a large source, whose tasks are asked for one by one."""

    @classmethod
    async def of(cls, name: str, target: Target) -> Self:
        index, server = cls(name, target), await target.server()
        splits = await server.splits()
        if splits and (await server.num_tasks(splits[0])).get("on_demand"):
            index._unlisted_splits, splits = splits, []
        for split in splits:
            for task in await server.tasks(split):
                alike = index._tasks.setdefault(task["task_id"], {})
                alike.setdefault(digest_of(task), KnownTask.of(split, task))
        return index

    def prompts(self) -> Iterator[str]:
        """Those that it knows so far."""
        return (task.prompt for alike in self._tasks.values() for task in alike.values())

    async def solution_tokens(self, ids: Collection[str] | None) -> int:
        """The most that one of those tasks needs, or of all. A large source is sampled."""
        for split in self._unlisted_splits[:1]:
            sample = await ask_patiently(self._target, "task_range", split, None, 0, SAMPLED)
            return max((KnownTask.of(split, each).solution_tokens for each in sample), default=0)
        chosen = (alike for name, alike in self._tasks.items() if ids is None or name in ids)
        return max((task.solution_tokens for alike in chosen for task in alike.values()), default=0)

    def find(self, row: Mapping[str, Any]) -> KnownTask:
        return self._known(row) or blocking(self.look_up(row))

    async def look_up(self, row: Mapping[str, Any]) -> KnownTask:
        """`find` for the background loop, on which that would block."""
        task_id = str(row["task_id"])
        for split in self._unlisted_splits:
            if task_id in self._tasks:
                break
            if task := await ask_patiently(self._target, "task", task_id, split):
                keep_newest(self._tasks, task_id, {digest_of(task): KnownTask.of(split, task)})
        alike = self._tasks.get(task_id, {})
        # A data set that an earlier release made has the prompts as they were worded then.
        for split in () if self._known(row) else {known.split for known in alike.values()}:
            if task := await ask_patiently(self._target, "task", task_id, split, True):
                alike.setdefault(digest_of(task), KnownTask.of(split, task))
        if known := self._known(row):
            return known
        problem = "another task with the id" if alike else "no task"
        raise RequestError(
            f"{self._name} has {problem} {task_id!r}. Give `trl.dataset` the same url= and tasks= "
            "as the function that grades it. To evaluate, use split= or holdout=."
        )

    def _known(self, row: Mapping[str, Any]) -> KnownTask | None:
        alike, digest = self._tasks.get(str(row["task_id"]), {}), row.get("task_digest")
        return next(iter(alike.values()), None) if digest is None else alike.get(digest)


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
