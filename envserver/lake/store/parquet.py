"""Reads one of the lake's Parquet files, and tells damage from a store that is out of reach."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from envserver.lake.errors import DamagedFileError
from envserver.lake.store.checksums import checksum_key, checksum_of
from envserver.lake.store.files import Store
from envserver.lake.store.schema import SCHEMAS
from envserver.lake.store.segments import Segment, Table


class ParquetFile:
    """Its methods raise DamagedFileError, and FileNotFoundError if compaction has replaced it."""

    def __init__(self, store: Store, segment: Segment, table: Table) -> None:
        self._store = store
        self._path = segment.path(table)
        with self._opened(None) as file:
            self._metadata = file.metadata
            if file.schema_arrow.names[:1] != SCHEMAS[table].names[:1]:
                raise ValueError(f"it does not have the columns of `{table}`")
        self.groups: int = self._metadata.num_row_groups

    def note(self, key: str) -> str | None:
        value = (self._metadata.metadata or {}).get(key.encode())
        return None if value is None else str(value.decode(errors="replace"))

    def first_ids(self) -> list[str]:
        """Of each row group."""
        groups = map(self._metadata.row_group, range(self.groups))
        with self._explaining():
            return [group.column(0).statistics.min for group in groups]

    def group(self, number: int, columns: Sequence[str] | None = None) -> pa.Table:
        with self._opened(self._metadata) as file:
            return file.read_row_group(number, columns, use_threads=False)

    def each_group(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (self.group(number, columns) for number in range(self.groups))

    def column(self, name: str) -> Iterator[Any]:
        for group in self.each_group([name]):
            yield from group[0].to_pylist()

    def verify(self) -> None:
        with self._explaining():
            for group in self.each_group():
                group.validate(full=True)

    @contextlib.contextmanager
    def _opened(self, metadata: Any) -> Iterator[Any]:
        # Each time, so that threads share nothing and no number of segments runs out of files.
        with self._open() as source, self._explaining():
            # Arrow would buffer in threads of its own, which must not call Python as it exits.
            yield pq.ParquetFile(
                source, metadata=metadata, pre_buffer=False, page_checksum_verification=True
            )

    def _open(self) -> Any:
        if self._store.is_local:
            with self._store.explaining("read"):
                return pa.OSFile(self._store.address(self._path))
        from envserver.storage.filesystem import ReadOnlyFiles

        return ReadOnlyFiles(self._store).open(self._path)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, MemoryError):
            raise
        except (OSError, ValueError, AttributeError, pa.ArrowException) as error:
            if self._store.written_at(self._path) is None:
                raise FileNotFoundError(self._path) from error
            raise DamagedFileError(self._store.address(self._path), error) from error


def damage_in(store: Store, segment: Segment, table: Table) -> DamagedFileError | None:
    """Reads all of the file, and checks each page against its checksum."""
    try:
        ParquetFile(store, segment, table).verify()
        require_checksum(store, segment, table)
    except DamagedFileError as error:
        return error
    except FileNotFoundError:
        return None
    return None


def require_checksum(store: Store, segment: Segment, table: Table) -> None:
    """It is quick, and passes if the index cannot say. A bucket checks its own objects."""
    address = store.address(segment.path(table))
    try:
        wanted = store.is_local and ParquetFile(store, segment, "index").note(checksum_key(table))
        is_sound = not wanted or wanted == checksum_of(Path(address))
    except (DamagedFileError, FileNotFoundError):
        return
    if not is_sound:
        raise DamagedFileError(address, "its checksum differs")
