"""Users' snapshots in the store, so that any node can fork from them."""

import functools
import hashlib
import time

from envserver.episodes.errors import StoreError
from envserver.episodes.recovery.snapshots import Snapshots, expiry_of
from envserver.journal.records import Start
from envserver.replication.registry import EpisodeRegistry
from envserver.replication.segments import Header, LogSegment
from envserver.sandbox import SandboxError

FOLDER = "snapshots"
GRACE_S = 60


class SharedSnapshots:
    def __init__(self, registry: EpisodeRegistry, snapshots: Snapshots) -> None:
        self._registry = registry
        self._snapshots = snapshots

    async def send(self, snapshot_id: str) -> None:
        registry, folder = self._registry, _folder_of(snapshot_id)
        try:
            layers = self._snapshots.layers_of(snapshot_id)
            names = [await registry.transfer.send(layer, folder) for layer in layers]
        except SandboxError as error:
            raise StoreError(f"The snapshot failed, and the episode goes on. {error}") from error
        origin = self._snapshots.origin_of(snapshot_id)
        header = Header(
            site=registry.member.folder_id, member=registry.member.id, base=names, origin=origin
        )
        segment = LogSegment.of(registry.journal, header, b"", with_parent=True)
        await registry.store.put(f"{folder}/snapshot.zip", segment.encode())

    async def fetch(self, snapshot_id: str) -> Start | None:
        """Downloads it if need be. Gives its episode's start, or None if it is gone."""
        registry, folder = self._registry, _folder_of(snapshot_id)
        async with registry.turn_for(folder):
            if expiry_of(snapshot_id) < time.time():
                return None
            if not self._snapshots.has(snapshot_id):
                if (content := await registry.store.get(f"{folder}/snapshot.zip")) is None:
                    return None
                segment = LogSegment.decode(content, folder)
                assert segment.header.origin is not None
                segment.copy_references_to(registry.journal)
                fill = functools.partial(registry.transfer.fetch, folder, segment.header.base)
                await self._snapshots.adopt(snapshot_id, segment.header.origin, fill)
        return registry.journal.read_up_to(self._snapshots.origin_of(snapshot_id)).start

    async def remove_expired(self) -> None:
        paths = await self._registry.store.list_folder_async(FOLDER)
        over = time.time() - GRACE_S
        expired = [path for path in paths if expiry_of(path.split("/")[1]) < over]
        await self._registry.store.delete_each(expired)


def _folder_of(snapshot_id: str) -> str:
    digest = hashlib.sha256(snapshot_id.encode()).hexdigest()[:32]
    return f"{FOLDER}/{expiry_of(snapshot_id):.0f}-{digest}"
