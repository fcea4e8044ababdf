"""What the writers of data sets share."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from envserver_client.errors import RequestError
from envserver_client.training.rows import Mix, task_rows
from envserver_client.training.targets import targets_of


def rows_at(
    name: Mix,
    url: str | Mapping[str, str],
    token: str | None,
    split: str | None,
    level: int | None,
    size: int | None,
    seed: int,
    system_prompt: str | None,
) -> Iterator[dict[str, Any]]:
    targets = targets_of(
        [name] if isinstance(name, str) else name, url, token, None, None, 0, False
    )
    for each, target in targets.items():
        if target.remote is None:
            raise RequestError(f"url= has no server for {each!r}.")
    return task_rows(
        name, targets, split=split, level=level, size=size, seed=seed, system_prompt=system_prompt
    )


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A trainer would take a file that was cut short for a smaller data set."""
    final = Path(path).expanduser()
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = final.with_name(f".{final.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
