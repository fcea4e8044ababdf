"""Spreads the arguments of `environment` and `dataset` over several environments."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from envserver_client.errors import RequestError
from envserver_client.target import Target, Tasks

Urls = str | Mapping[str, str] | None
TaskSets = Tasks | Mapping[str, Tasks] | None


def targets_of(
    names: Iterable[str],
    url: Urls,
    token: str | None,
    tasks: TaskSets,
    columns: Mapping[str, str] | None,
    holdout: float,
    trust_tasks: bool,
) -> dict[str, Target]:
    names = list(names)
    if not names:
        raise RequestError("Name at least one environment, such as 'coding'.")
    if len(names) > 1 and tasks is not None and not isinstance(tasks, Mapping):
        raise RequestError(f"With several environments, write tasks={{{names[0]!r}: ...}}.")
    urls: Mapping[str, str] = by_name(url, names, "url")
    task_sets: Mapping[str, Tasks] = by_name(tasks, names, "tasks")
    return {
        name: Target.of(
            name, urls.get(name), token, task_sets.get(name), columns, holdout, trust_tasks
        )
        if name in task_sets or not task_sets
        else Target.of(name, urls.get(name), token)
        for name in names
    }


def key_of(name: str, variety: int | None) -> str:
    """TRL fixes each environment's tools, so to it each variety is an environment."""
    return name if variety is None else f"{name}/{variety}"


def name_in(key: str) -> str:
    return re.sub(r"/\d+$", "", key)  # a folder's name has slashes too


def by_name(value: object, names: list[str], argument: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        return {} if value is None else dict.fromkeys(names, value)
    for key in value.keys() - set(names):
        raise RequestError(
            f"{argument}= has the key {key!r}, and the environments are {', '.join(names)}. "
            "Of a DatasetDict, pass one split."
        )
    return value
