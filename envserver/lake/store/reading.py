"""Finds one episode's records, or one blob."""

import bisect
import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

from envserver.journal.trajectory import united
from envserver.lake.errors import DamagedFileError, LakeError
from envserver.lake.store.files import Store, blob_path
from envserver.lake.store.parquet import ParquetFile
from envserver.lake.store.segments import Segment

T = TypeVar("T")
TRIES = 10


class Reader:
    """The journal's archive. It keeps the last row groups, since neighbours are read together."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._segments: list[Segment] | None = None
        self._file = functools.lru_cache(16)(self._open)
        self._group = functools.lru_cache(8)(self._read_group)

    def take_listing(self, segments: list[Segment]) -> None:
        """Spares a listing for each read, until the next call. Later amendments may be missed."""
        self._segments = segments

    def records_of(self, trajectory_id: str) -> bytes | None:
        return self._among_segments(lambda segments: self._gather(segments, trajectory_id))

    def newest_ids(self, prefix: str) -> list[str]:
        return self._among_segments(lambda segments: self._newest(segments, prefix))

    def blob(self, digest: str) -> bytes | None:
        try:
            content = self._store.read(blob_path(digest))
        except FileNotFoundError:
            return None
        if hashlib.sha256(content).hexdigest() != digest:
            raise DamagedFileError(self._store.address(blob_path(digest)), "its hash differs")
        return content

    def _among_segments(self, find: Callable[[list[Segment]], T]) -> T:
        segments = self._segments
        for _ in range(TRIES):
            is_new = segments is None
            if segments is None:
                segments = self._store.segments()
                if self._segments is not None:
                    self._segments = segments
            try:
                if (
                    found := find([each for each in segments if "records" in each.sizes])
                ) or is_new:
                    return found
            except FileNotFoundError:
                pass
            segments = None
        raise LakeError(f"The files of {self._store.location} keep changing. Try again.")

    def _gather(self, segments: list[Segment], trajectory_id: str) -> bytes | None:
        copies, damage = [], None
        for segment in segments:
            try:
                if segment.may_hold(trajectory_id) and (copy := self._copy(segment, trajectory_id)):
                    copies.append(copy)
            except DamagedFileError as error:
                damage = error
        if damage and not copies:
            raise damage
        return one_of(copies) if copies else None

    def _copy(self, segment: Segment, trajectory_id: str) -> bytes | None:
        _, first_ids = self._file(segment)
        if (number := bisect.bisect(first_ids, trajectory_id) - 1) < 0:
            return None
        rows, lines = self._group(segment, number)
        return bytes(lines[rows[trajectory_id]].as_buffer()) if trajectory_id in rows else None

    def _newest(self, segments: list[Segment], prefix: str) -> list[str]:
        segments = [each for each in segments if each.may_hold(prefix)]
        found: set[str] = set()
        for segment in segments:
            if prefix or segment.day == segments[-1].day:
                ids = self._file(segment)[0].column("trajectory_id")
                found.update(each for each in ids if each.startswith(prefix))
                found = set(sorted(found)[-2:])
        return sorted(found)

    def _open(self, segment: Segment) -> tuple[ParquetFile, list[str]]:
        file = ParquetFile(self._store, segment, "records")
        return file, file.first_ids()

    def _read_group(self, segment: Segment, number: int) -> tuple[dict[str, int], Any]:
        group = self._file(segment)[0].group(number, ["trajectory_id", "lines"])
        return {each: row for row, each in enumerate(group[0].to_pylist())}, group[1]


def one_of(copies: list[bytes]) -> bytes:
    """An episode that was written twice, or amended later, has several."""
    return copies[0] if len(copies) == 1 else united(*sorted(copies, key=len, reverse=True))
