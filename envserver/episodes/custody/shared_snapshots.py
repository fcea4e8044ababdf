"""Users' snapshots in the store, so that any site can fork from them."""

import functools
import hashlib
import time

from envserver.episodes.custody.keeper import Keeper
from envserver.episodes.custody.parcels import Header, Parcel
from envserver.episodes.errors import StoreError
from envserver.episodes.snapshots import Snapshots, expiry_of
from envserver.journal.records import Start
from envserver.sandbox import SandboxError

FOLDER = "snapshots"
GRACE_S = 60


class SharedSnapshots:
    def __init__(self, keeper: Keeper, snapshots: Snapshots) -> None:
        self._keeper = keeper
        self._snapshots = snapshots

    async def send(self, snapshot_id: str) -> None:
        keeper, folder = self._keeper, _folder_of(snapshot_id)
        try:
            layers = self._snapshots.layers_of(snapshot_id)
            names = [await keeper.cargo.send(layer, folder) for layer in layers]
        except SandboxError as error:
            raise StoreError(f"The snapshot failed, and the episode goes on. {error}") from error
        origin = self._snapshots.origin_of(snapshot_id)
        header = Header(site=keeper.member.site, member=keeper.member.id, base=names, origin=origin)
        parcel = Parcel.of(keeper.journal, header, b"", with_parent=True)
        await keeper.store.put(f"{folder}/snapshot.zip", parcel.encode())

    async def bring(self, snapshot_id: str) -> Start | None:
        """Gives the start of its episode, if the store has it."""
        keeper, folder = self._keeper, _folder_of(snapshot_id)
        async with keeper.turn_for(folder):
            if expiry_of(snapshot_id) < time.time():
                return None
            if not self._snapshots.has(snapshot_id):
                if (content := await keeper.store.get(f"{folder}/snapshot.zip")) is None:
                    return None
                parcel = Parcel.decode(content, folder)
                assert parcel.header.origin is not None
                parcel.lend_to(keeper.journal)
                fill = functools.partial(keeper.cargo.fetch, folder, parcel.header.base)
                await self._snapshots.adopt(snapshot_id, parcel.header.origin, fill)
        return keeper.journal.read_up_to(self._snapshots.origin_of(snapshot_id)).start

    async def remove_expired(self) -> None:
        paths = await self._keeper.store.below(FOLDER)
        over = time.time() - GRACE_S
        await self._keeper.store.delete([p for p in paths if expiry_of(p.split("/")[1]) < over])


def _folder_of(snapshot_id: str) -> str:
    digest = hashlib.sha256(snapshot_id.encode()).hexdigest()[:32]
    return f"{FOLDER}/{expiry_of(snapshot_id):.0f}-{digest}"
