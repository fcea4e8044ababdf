"""Replaces segments by one that has each episode once. It can be stopped at any point."""

import heapq
import itertools
import logging
import operator
import time
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from envserver.journal import JournalError
from envserver.lake.errors import DamagedFileError
from envserver.lake.store.files import Store
from envserver.lake.store.parquet import ParquetFile, damage_in
from envserver.lake.store.reading import one_of
from envserver.lake.store.rows import Rows, rows_of
from envserver.lake.store.segments import TABLES, Segment
from envserver.lake.store.writing import write_segment
from envserver.sandbox.limits import MIB

# Of a `records` file. A larger one would gain little, and cost more to amend or prune.
FULL_BYTES = 64 * MIB
MERGED_AT_ONCE = 64
CROWD = 8

T = TypeVar("T")
Keyed = Iterator[tuple[str, T]]

logger = logging.getLogger(__name__)


class Compactor:
    def __init__(self, store: Store, scratch: Path) -> None:
        self._store = store
        self._scratch = scratch
        self.damaged: dict[str, DamagedFileError] = {}
        """By segment, the files of records that cannot be read. They are never deleted."""
        self.rebuilt: list[str] = []

    def tidy(self) -> None:
        """Merges crowds of segments of a like size, so that an episode is rewritten few times."""
        for segments in self._days():
            by_size = itertools.groupby(sorted(segments, key=_size), _size_class)
            for crowd in (list(alike) for _, alike in by_size):
                if len(crowd) >= CROWD and _size(crowd[0]) < FULL_BYTES // CROWD:
                    self.rewrite(crowd[:MERGED_AT_ONCE])
        self._rewrite_each([each for day in self._days() for each in day if not each.is_whole])

    def compact(self) -> None:
        """Checks every file. Afterwards each episode is stored once, in few and sound files."""
        self.repair()
        for segments in self._days():
            self.merge_repeats(segments[0].day)
        for segments in self._days():
            while len(batch := _batch_of_small(self._day(segments[0].day))) > 1:
                self.rewrite(batch)

    def repair(self) -> None:
        """Reads every file, and rebuilds the tables that are damaged or missing."""
        self._rewrite_each(
            [each for day in self._days() for each in day if not self._is_sound(each)]
        )

    def merge_repeats(self, day: str) -> None:
        while len(repeating := self._repeating(self._day(day))) > 1:
            self.rewrite(repeating[:MERGED_AT_ONCE])

    def rewrite(self, segments: Sequence[Segment], without: Container[str] = ()) -> None:
        """They are of one day."""
        names = [segment.name for segment in segments]
        last = max(name[:9] + name[19:28] for name in names)
        try:
            episodes = self._merged(segments, without)
            write_segment(self._store, self._scratch, Segment.named_for(min(names), last), episodes)
        except FileNotFoundError:
            return  # another machine has merged one of them
        except DamagedFileError as error:
            self._note(segments, error)
            if sound := [each for each in segments if each.name not in self.damaged]:
                self.rewrite(sound, without)
            return
        for segment in sorted(segments, reverse=True):
            self._store.delete_segment(segment)

    def _rewrite_each(self, segments: Sequence[Segment]) -> None:
        for segment in segments:
            self.rewrite([segment])

    def _days(self) -> list[list[Segment]]:
        """Leaves out the segments that cannot be rewritten, or that may not be finished."""
        finished_before = time.time() - self._store.grace_s
        usable = [
            segment
            for segment in self._store.segments()
            if "records" in segment.sizes and segment.name not in self.damaged
            if segment.is_whole or segment.written <= finished_before
        ]
        return [list(day) for _, day in itertools.groupby(usable, lambda segment: segment.day)]

    def _day(self, day: str) -> list[Segment]:
        return next((segments for segments in self._days() if segments[0].day == day), [])

    def _is_sound(self, segment: Segment) -> bool:
        if error := damage_in(self._store, segment, "records"):
            self._note([segment], error)
            return True  # as far as rewriting it can help
        broken = [
            self._store.address(segment.path(table))
            for table in TABLES[1:]
            if table not in segment.sizes or damage_in(self._store, segment, table)
        ]
        self.rebuilt += broken
        return not broken

    def _repeating(self, segments: Sequence[Segment]) -> list[Segment]:
        """Some that share an episode with one another."""
        sharing: dict[Segment, None] = {}
        streams = [zip(self._ids(each), itertools.repeat(each)) for each in segments]
        try:
            for _, pairs in _grouped(streams):
                if len(holders := [segment for _, segment in pairs]) > 1:
                    sharing |= dict.fromkeys(holders)
        except FileNotFoundError:
            return []
        except DamagedFileError as error:
            self._note(segments, error)
            return self._repeating([each for each in segments if each.name not in self.damaged])
        return list(sharing)

    def _ids(self, segment: Segment) -> Iterator[str]:
        yield from ParquetFile(self._store, segment, "records").column("trajectory_id")

    def _merged(self, segments: Sequence[Segment], without: Container[str]) -> Iterator[Rows]:
        for trajectory_id, pairs in _grouped([self._records(each) for each in segments]):
            if trajectory_id not in without:
                source = f"{trajectory_id} in {self._store.location}"
                if (rows := rows_of(one_of([lines for _, lines in pairs]), source)) is None:
                    raise JournalError(f"{source} has no end.")
                yield rows

    def _records(self, segment: Segment) -> Iterator[tuple[str, bytes]]:
        file = ParquetFile(self._store, segment, "records")
        for group in file.each_group(["trajectory_id", "lines"]):
            for trajectory_id, lines in zip(group[0].to_pylist(), group[1], strict=True):
                yield trajectory_id, bytes(lines.as_buffer())

    def _note(self, segments: Sequence[Segment], error: DamagedFileError) -> None:
        logger.warning("%s Its segment is left as it is.", error)
        self.damaged[next(each.name for each in segments if each.name in error.path)] = error


def _grouped(streams: Sequence[Keyed[T]]) -> Keyed[Keyed[T]]:
    """Each stream is in the order of its ids."""
    by_id = operator.itemgetter(0)
    return itertools.groupby(heapq.merge(*streams, key=by_id), by_id)


def _batch_of_small(segments: Sequence[Segment]) -> list[Segment]:
    """Neighbours in time, which together are about full."""
    batch: list[Segment] = []
    for segment in segments:
        if _size(segment) < FULL_BYTES // 2 and sum(map(_size, batch)) < FULL_BYTES:
            batch.append(segment)
    return batch[:MERGED_AT_ONCE]


def _size(segment: Segment) -> int:
    return segment.sizes["records"]


def _size_class(segment: Segment) -> int:
    return _size(segment).bit_length() // 3
