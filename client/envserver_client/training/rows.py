"""The rows that a trainer reads. Each names a task and a seed, so a group shares both."""

import logging
import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from envserver_client.background import blocking
from envserver_client.broken import skipping_notice
from envserver_client.connection import Connection
from envserver_client.errors import RequestError
from envserver_client.large_splits import LargeSplit
from envserver_client.results import Fields
from envserver_client.target import Target
from envserver_client.training.on_demand import Fetching, Unfetched
from envserver_client.training.targets import key_of
from envserver_client.training.tasks import digest_of

Mix = str | Sequence[str] | Mapping[str, float]
"""An environment; a list of them; or a dict that gives each its weight."""

logger = logging.getLogger("envserver_client.training")


def task_rows(
    name: Mix,
    targets: Mapping[str, Target],
    *,
    split: str | None = None,
    level: int | None = None,
    size: int | None = None,
    seed: int = 0,
    system_prompt: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Rows with every task fetched, as a file needs them."""
    offered = {each: tasks_of(each, target, split, level) for each, target in targets.items()}
    fetching = Fetching({n: t for n, t in offered.items() if isinstance(t, Unfetched)})
    rows, _ = drawn_rows(name, offered, size, seed, system_prompt)
    if not fetching.sources:
        return iter(rows)
    return ({key: fetching.filled(key, cell) for key, cell in row.items()} for row in rows)


def drawn_rows(
    name: Mix,
    offered: Mapping[str, Sequence[Fields]],
    size: int | None,
    seed: int,
    system_prompt: str | None,
    varieties: int = 0,
) -> tuple[Iterable[dict[str, Any]], int]:
    """Rows of `prompt`, `environment`, `task_id`, `task_digest` and `seed`, and their number."""
    weights = name if isinstance(name, Mapping) else {n: len(t) for n, t in offered.items()}
    counts = _apportion(sum(map(len, offered.values())) if size is None else size, weights)

    dice = random.Random(seed)
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    rows: Iterable[dict[str, Any]] = (
        {
            "prompt": [*system, {"role": "user", "content": task["prompt"]}],
            "environment": key_of(
                environment, dice.randrange(varieties) if varieties > 0 else None
            ),
            "task_id": task["task_id"],
            "task_digest": task.get("task_digest") or digest_of(task),
            "seed": dice.getrandbits(31),
        }
        for environment, count in counts.items()
        for task in _draw(offered[environment], count, dice)
    )
    if len(offered) > 1:
        dice.shuffle(rows := list(rows))
    return rows, sum(counts.values())


def _spans_machines(target: Target) -> bool:
    """Each machine's private server has findings of its own, and all ranks need the same rows."""
    ranks = os.environ.get("WORLD_SIZE", "1")
    return target.remote is None and os.environ.get("LOCAL_WORLD_SIZE", ranks) != ranks


def tasks_of(name: str, target: Target, split: str | None, level: int | None) -> Sequence[Fields]:
    skips_broken = not _spans_machines(target)
    if large := blocking(LargeSplit.of(target, split, level, skips_broken=skips_broken)):
        return Unfetched(name, large)
    tasks = blocking(Connection(target).tasks(split, level))
    kept = [task for task in tasks if not task.get("broken")]
    if not skips_broken or len(kept) == len(tasks):
        return tasks
    if not kept:
        raise RequestError(f"No task is left to train on. {skipping_notice(tasks)}")
    logger.warning("%s", skipping_notice(tasks))
    return kept


def _apportion(size: int, weights: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers in proportion to the weights, which add up to `size`."""
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise RequestError(f"Weights cannot be negative or all 0, as in {dict(weights)}.")
    if size < 1:
        raise RequestError(f"size= must be at least 1, not {size}.")
    shares = {name: size * weight / total for name, weight in weights.items()}
    counts = {name: math.floor(share) for name, share in shares.items()}
    most_cut = sorted(shares, key=lambda name: counts[name] - shares[name])
    for name in most_cut[: size - sum(counts.values())]:
        counts[name] += 1
    return counts


def _draw(tasks: Sequence[Fields], count: int, dice: random.Random) -> Iterator[Fields]:
    """Every task as often as any other, give or take one."""
    rounds, rest = divmod(count, len(tasks))
    for _ in range(rounds):
        yield from tasks
    yield from dice.sample(tasks, rest)
