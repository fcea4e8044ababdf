"""Paths into a column, such as `reward_model.ground_truth` or `prompt[0].content`, for `--map`."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator, Mapping

from envserver.tasks.cells import unpack
from envserver.tasks.records import normalize_name


@functools.lru_cache(maxsize=256)
def steps_of(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.\[\]]+", path)) or (path,)


def value_at(cells: Mapping[str, object], path: str) -> object:
    """None if there is none. A column that has the whole path as its name comes first."""
    if path in cells:
        return cells[path]
    column, *steps = steps_of(path)
    value = cells.get(column)
    for step in steps:
        parts = _parts_of(value)
        value = parts.get(_key_for(step, parts))
    return value


def values_beside(
    name: str, value: object, paths: Collection[tuple[str, ...]]
) -> Iterator[tuple[str, object]]:
    """What `paths` pass over within the value, each under its own path."""
    if not paths:
        yield name, value
    elif () not in paths:
        parts = _parts_of(value)
        for key, part in parts.items():
            inner = [path[1:] for path in paths if _key_for(path[0], parts) == key]
            yield from values_beside(f"{name}.{key}", part, inner)


def _parts_of(value: object) -> Mapping[str, object]:
    with contextlib.suppress(ValueError):
        value = unpack(value)
    if isinstance(value, Mapping):
        return {normalize_name(str(key)): part for key, part in value.items()}
    return {str(n): part for n, part in enumerate(value)} if isinstance(value, list) else {}


def _key_for(step: str, parts: Mapping[str, object]) -> str:
    counts_from_end = re.fullmatch(r"_\d{1,9}", step)  # a normalized name spells -1 as _1
    return str(len(parts) - int(step[1:])) if counts_from_end and step not in parts else step
