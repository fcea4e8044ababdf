"""One episode's copy in the store: numbered segments, of which each can be written only once.

Whoever writes the next one owns the episode. So a node that has been cut off finds its number
taken, and learns that the episode has moved.
"""

import asyncio
import contextlib
import time
from typing import Self

from envserver.episodes.errors import MovedError, StoreError
from envserver.journal import Journal
from envserver.replication.segments import Header, LogSegment
from envserver.storage.objects import ObjectStore

RETRY_FOR_S = 20
FIRST_PAUSE_S = 0.05


def folder_of(trajectory_id: str) -> str:
    """The id's last two digits are random, and share the cleaning up among the nodes."""
    return f"episodes/{trajectory_id[-2:]}/{trajectory_id}"


def key_path(digest: str) -> str:
    return f"keys/{digest[:2]}/{digest}"


class Replica:
    def __init__(
        self, store: ObjectStore, journal: Journal, trajectory_id: str, header: Header, count: int
    ) -> None:
        """`header` is that of the last of `count` segments."""
        self.trajectory_id = trajectory_id
        self.folder = folder_of(trajectory_id)
        self.header = header
        self._store = store
        self._journal = journal
        self._count = count
        self._new_keys: list[str] = []

    @classmethod
    async def read(cls, store: ObjectStore, journal: Journal, trajectory_id: str) -> Self | None:
        paths = await store.list_folder_async(folder_of(trajectory_id))
        segments = [path for path in paths if path.endswith(".zip")]
        if not segments or (content := await store.get(segments[-1])) is None:
            return None
        count = int(segments[-1].rpartition("/")[2].removesuffix(".zip")) + 1
        return cls(
            store, journal, trajectory_id, LogSegment.decode(content, segments[-1]).header, count
        )

    def add_key(self, digest: str) -> None:
        """The key is registered with the next segment."""
        self._new_keys.append(digest)

    async def publish(self, **changes: object) -> None:
        """Send the journal's new records, and changes to the header. One call at a time.

        Raises MovedError, or StoreError once the store has been out of reach for some time.
        """
        pause_s, deadline = FIRST_PAUSE_S, time.monotonic() + RETRY_FOR_S
        while True:
            try:
                return await self._publish(changes)
            except StoreError:
                if time.monotonic() + pause_s > deadline:
                    raise
            await asyncio.sleep(pause_s)
            pause_s *= 2

    async def claim(self, header: Header, records: bytes) -> None:
        """Takes the episode over, and adds records. Raises MovedError if another was quicker."""
        if not await self._append(LogSegment(header, records)):
            raise MovedError

    async def download_records(self) -> bytes:
        """Gives the episode's whole journal file, and stores the blobs that it names."""
        paths = list(map(self._path, range(self._count)))
        records = b""
        contents = await asyncio.gather(*map(self._store.get, paths))
        for path, content in zip(paths, contents, strict=True):
            if content is None:
                raise MovedError
            segment = LogSegment.decode(content, path)
            segment.copy_references_to(self._journal)
            records += segment.records
        return records

    async def delete(self) -> None:
        """The oldest segment first, on which `_append` relies."""
        for digest in self.header.keys:
            # A session's key passes on to its next episode.
            if await self._store.get(key_path(digest)) == self.trajectory_id.encode():
                await self._store.delete_each([key_path(digest)])
        await self._store.delete_each(await self._store.list_folder_async(self.folder))

    async def _publish(self, changes: dict[str, object]) -> None:
        while True:
            records = self._journal.log_of(self.trajectory_id).records_from(self.header.size)
            new_keys = list(self._new_keys)
            keys = list(dict.fromkeys([*self.header.keys, *new_keys]))
            size = self.header.size + len(records)
            header = self.header.model_copy(update={**changes, "size": size, "keys": keys})
            if header == self.header:
                break
            segment = LogSegment.of(self._journal, header, records, with_parent=not self._count)
            if await self._append(segment):
                break
            await self._catch_up()
        for digest in new_keys:
            await self._store.put(key_path(digest), self.trajectory_id.encode())
            self._new_keys.remove(digest)

    async def _append(self, segment: LogSegment) -> bool:
        """False if its number is taken."""
        path = self._path(self._count)
        if not await self._store.create(path, segment.encode()):
            return False
        # The number is also free once the episode has ended elsewhere and been cleared away.
        if self._count and not await self._store.has(self._path(self._count - 1)):
            with contextlib.suppress(StoreError):
                await self._store.delete_each([path])
            raise MovedError
        self.header, self._count = segment.header, self._count + 1
        return True

    async def _catch_up(self) -> None:
        """This node may itself have taken the number, by a write whose answer was lost."""
        latest = await self.read(self._store, self._journal, self.trajectory_id)
        if latest is None or latest.header.site != self.header.site:
            raise MovedError
        if not await self._store.has(self._path(0)):
            raise MovedError
        self.header, self._count = latest.header, latest._count

    def _path(self, number: int) -> str:
        return f"{self.folder}/{number:08}.zip"
