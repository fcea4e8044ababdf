"""Counts what a public server stores for each client."""

import asyncio
import contextlib
import time
from pathlib import Path

from envserver.episodes.recovery.layers import Layers
from envserver.journal import Journal, JournalError
from envserver.journal.blobs import digests_in

DAY_S = 24 * 3600


class Account:
    """Bytes in the journal. Each day takes a whole quota off the count, evenly."""

    def __init__(self) -> None:
        self._bytes = 0.0
        self._as_of = time.monotonic()

    def add(self, size: int) -> None:
        self._bytes += size

    def used(self, quota: int) -> float:
        now = time.monotonic()
        self._bytes = max(self._bytes - quota * (now - self._as_of) / DAY_S, 0)
        self._as_of = now
        return self._bytes


class Meter:
    """Follows one episode's records and their blobs, and reads each record once."""

    def __init__(self, journal: Journal, trajectory_id: str, account: Account) -> None:
        self.total = 0
        self.account = account
        self._blobs = journal.blobs
        self._log = journal.log_of(trajectory_id)
        self._offset = 0
        self._digests: set[str] = set()

    def add(self, size: int) -> None:
        self.total += size
        self.account.add(size)

    def catch_up(self) -> None:
        with contextlib.suppress(JournalError):  # it has ended, and moved to the lake
            records = self._log.records_from(self._offset)
            self._offset += len(records)
            self.add(len(records))
            for digest in digests_in(records) - self._digests:
                with contextlib.suppress(OSError):
                    self.add(self._blobs.path_of(digest).stat().st_size)
                    self._digests.add(digest)


class SnapshotUsage:
    """One client's snapshots. A layer counts for as long as it exists: forks keep it alive."""

    def __init__(self, layers: Layers) -> None:
        self.turn = asyncio.Lock()
        self._layers = layers
        self._kept: list[tuple[float, Path | None]] = []

    def add(self, expires: float, layer: Path | None) -> None:
        self._kept.append((expires, layer))

    def sizes(self) -> list[int]:
        now = time.time()
        self._kept = [
            (expires, layer)
            for expires, layer in self._kept
            if expires > now or (layer is not None and layer.exists())
        ]
        return [self._layers.size_of(layer) if layer else 0 for _, layer in self._kept]
