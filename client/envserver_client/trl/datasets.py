"""The rows that TRL trains on. Each names a task and a seed, so a group shares both."""

import itertools
import logging
import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from envserver_client.background import blocking
from envserver_client.broken import skipping_notice
from envserver_client.connection import Connection
from envserver_client.errors import RequestError
from envserver_client.extras import require
from envserver_client.large_splits import LargeSplit
from envserver_client.results import Fields
from envserver_client.server import TASKS_A_PAGE
from envserver_client.target import Target
from envserver_client.trl.curricula import Drawing
from envserver_client.trl.on_demand import Fetching, Unfetched
from envserver_client.trl.targets import TaskSets, Urls, by_name, key_of, targets_of
from envserver_client.trl.tasks import digest_of

if TYPE_CHECKING:
    from datasets import Dataset

    from envserver_protocol.curriculum import Curriculum

_ROWS_A_PART = 20_000

logger = logging.getLogger("envserver_client.trl")


def dataset(
    name: str | Sequence[str] | Mapping[str, float],
    url: Urls = None,
    *,
    token: str | None = None,
    tasks: TaskSets = None,
    columns: Mapping[str, str] | None = None,
    holdout: float = 0.0,
    trust_tasks: bool = False,
    split: str | None = None,
    level: int | None = None,
    size: int | None = None,
    seed: int = 0,
    system_prompt: str | None = None,
    varieties: int = 0,
    curriculum: "Curriculum | Mapping[str, Curriculum] | None" = None,
) -> "Dataset":
    """Rows of `prompt`, `environment`, `task_id`, `task_digest` and `seed`.

    Tasks that the server has found to be broken are left out. Of a large source, a row's task
    is fetched when the row is read, and another stands in for one that turns out to be of no use.

    Args:
        name: An environment; a list of them; or a dict that gives each its weight in the mix.
        url, token, tasks, columns, holdout, trust_tasks, varieties: As given to `environment`.
        split: By default the first that has tasks.
        size: By default as many rows as there are tasks. A task that must be repeated gets a new
            seed each time.
        seed: Decides the episodes' seeds and the order of a mix. Every rank must give the same.
        curriculum: Chooses each row's task as the trainer reads it, and learns from the rewards.
            In a mix, a dict that gives some of the environments one each.
    """
    require("datasets", "trl")

    names = [name] if isinstance(name, str) else name
    targets = targets_of(names, url, token, tasks, columns, holdout, trust_tasks)
    curricula = by_name(curriculum, list(targets), "curriculum")
    if len(set(curricula.values())) < len(curricula):
        raise RequestError("Each environment needs its own: write curriculum={NAME: ...}.")
    if curricula and level is not None:
        raise RequestError("A curriculum chooses the level. Give one or the other.")
    offered = {each: _tasks_of(each, target, split, level) for each, target in targets.items()}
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
    if len(targets) > 1:
        dice.shuffle(rows := list(rows))
    fetching = Fetching({n: t for n, t in offered.items() if isinstance(t, Unfetched)})
    if curricula:
        return _dataset_of(rows).with_transform(Drawing(curricula, offered, fetching))
    if fetching.sources and sum(counts.values()) > TASKS_A_PAGE:
        return _dataset_of(rows).with_transform(fetching)
    if fetching.sources:
        rows = [{key: fetching.filled(key, cell) for key, cell in row.items()} for row in rows]
    return _dataset_of(rows)


def _dataset_of(rows: Iterable[dict[str, Any]]) -> "Dataset":
    """In parts, since a row takes many times more memory as Python's objects than in Arrow."""
    from datasets import Dataset, concatenate_datasets

    remaining = iter(rows)
    parts = iter(lambda: list(itertools.islice(remaining, _ROWS_A_PART)), [])
    first, *rest = map(Dataset.from_list, parts)
    return concatenate_datasets([first, *rest]) if rest else first


def _spans_machines(target: Target) -> bool:
    """Each machine's private server has findings of its own, and all ranks need the same rows."""
    ranks = os.environ.get("WORLD_SIZE", "1")
    return target.remote is None and os.environ.get("LOCAL_WORLD_SIZE", ranks) != ranks


def _tasks_of(name: str, target: Target, split: str | None, level: int | None) -> Sequence[Fields]:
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
