"""The rows that TRL trains on. Each names a task and a seed, so a group shares both."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from envserver_client.errors import RequestError
from envserver_client.extras import require
from envserver_client.server import TASKS_A_PAGE
from envserver_client.training.on_demand import Fetching, Unfetched
from envserver_client.training.rows import drawn_rows, tasks_of
from envserver_client.training.targets import TaskSets, Urls, by_name, targets_of
from envserver_client.trl.curricula import Drawing

if TYPE_CHECKING:
    from datasets import Dataset

    from envserver_protocol.curriculum import Curriculum

_ROWS_A_PART = 20_000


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
    offered = {each: tasks_of(each, target, split, level) for each, target in targets.items()}
    rows, count = drawn_rows(name, offered, size, seed, system_prompt, varieties)
    fetching = Fetching({n: t for n, t in offered.items() if isinstance(t, Unfetched)})
    if curricula:
        return _dataset_of(rows).with_transform(Drawing(curricula, offered, fetching))
    if fetching.sources and count > TASKS_A_PAGE:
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
