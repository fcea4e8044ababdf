"""Finds a text in steps, the newest first, and reads only the row groups that may hold it."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from envserver.lake.errors import LakeError
from envserver.lake.fresh import IN_JOURNAL
from envserver.lake.sql import listed
from envserver.lake.store import grams
from envserver.lake.store.parquet import ParquetFile
from envserver.lake.store.rows import Row, as_json
from envserver.lake.store.segments import Segment
from envserver.lake.tables import Tables
from envserver_protocol.text import encodable

AROUND = 60
_READ = ["trajectory_id", "step", "tool_name", "arguments", "output"]


@dataclass(frozen=True)
class _Group:
    last_id: str
    ids: Any
    """Those of its segment that the filter lets through."""
    read: Callable[[], pa.Table]


class Search:
    def __init__(self, tables: Tables, text: str, condition: str, limit: int) -> None:
        if not text:
            raise LakeError("Give a text to search for.")
        self._tables = tables
        self._condition = condition
        self._limit = limit
        text = grams.folded(encodable(text)).as_py()
        self._forms = {"output": text, "arguments": as_json(text)[1:-1]}
        self._hashes = [grams.hashes_of(form) for form in set(self._forms.values())]

    def run(self, db: duckdb.DuckDBPyConnection) -> list[Row]:
        groups = sorted(self._groups(db), key=lambda group: group.last_id, reverse=True)
        found: list[Row] = []
        with ThreadPoolExecutor(at_once := pa.cpu_count()) as pool:
            for start in range(0, len(groups), 2 * at_once):
                if len(found) == self._limit and groups[start].last_id < found[-1]["trajectory_id"]:
                    break
                batch = pool.map(self._matches, groups[start : start + 2 * at_once])
                found = sorted(itertools.chain(found, *batch), key=_place, reverse=True)
                del found[self._limit :]
        ids = listed({row["trajectory_id"] for row in found})
        about = db.execute(
            "SELECT trajectory_id, {'environment': environment, 'task_id': task_id, "
            f"'reward': reward}} FROM episodes WHERE trajectory_id IN (SELECT unnest({ids}))"
        )
        episodes = dict(about.fetchall())
        return [self._described(row, episodes[row["trajectory_id"]]) for row in found]

    def _groups(self, db: duckdb.DuckDBPyConnection) -> Iterator[_Group]:
        allowed: Any = db.sql(
            "SELECT segment, list_sort(list(trajectory_id)) FROM episodes "
            f"WHERE {self._condition} GROUP BY segment"
        ).to_arrow_table()
        ids_in = {name.as_py(): ids.values for name, ids in zip(*allowed.columns, strict=True)}
        if IN_JOURNAL in ids_in:
            steps = self._tables.fresh.steps
            yield _Group(ids_in[IN_JOURNAL][-1].as_py(), ids_in[IN_JOURNAL], lambda: steps)
        for segment in self._tables.segments:
            if segment.name in ids_in and self._tables.has(segment, "steps"):
                yield from self._groups_in(segment, ids_in[segment.name])

    def _groups_in(self, segment: Segment, ids: Any) -> Iterator[_Group]:
        steps = functools.cache(lambda: ParquetFile(self._tables.store, segment, "steps"))

        def read(number: int) -> pa.Table:
            return steps().group(number, _READ)

        if not self._tables.has(segment, "index"):
            for number in range(steps().groups):
                yield _Group(ids[-1].as_py(), ids, functools.partial(read, number))
            return
        index = ParquetFile(self._tables.store, segment, "index")
        entries = (
            entry for part in index.each_group() for entry in zip(*part.columns, strict=True)
        )
        for number, (first, last, bits) in enumerate(entries):
            if any(grams.may_contain(bits.as_buffer(), hashes) for hashes in self._hashes):
                start = bisect.bisect_left(ids, first.as_py(), key=str)
                end = bisect.bisect_right(ids, last.as_py(), key=str)
                if start < end:
                    yield _Group(last.as_py(), ids[start:end], functools.partial(read, number))

    def _matches(self, group: _Group) -> list[Row]:
        steps = group.read().select(_READ)
        has_text = functools.reduce(
            pc.or_kleene, (_holding(steps[name], form) for name, form in self._forms.items())
        )
        steps = steps.filter(has_text)
        steps = steps.filter(pc.is_in(steps["trajectory_id"], group.ids))
        return sorted(steps.to_pylist(), key=_place, reverse=True)[: self._limit]

    def _described(self, step: Row, episode: Row) -> Row:
        for name, form in self._forms.items():
            text = step[name] or ""
            if (at := grams.folded(text).as_py().find(form)) >= 0:
                excerpt = text[max(at - AROUND, 0) : at + len(form) + AROUND]
                where = {name: step[name] for name in _READ[:3]}
                return {**where, **episode, "found_in": name, "excerpt": excerpt}
        raise AssertionError("It was found by the same rule.")


def _holding(texts: Any, folded_text: str) -> Any:
    return pc.match_substring(grams.folded(texts), folded_text)


def _place(step: Row) -> tuple[str, int]:
    return step["trajectory_id"], -step["step"]
