"""Registers episodes in the shared store, finds them by key, and takes them over from others."""

import asyncio
import contextlib
import secrets
import time
import weakref

from envserver.episodes.errors import MovedError, StoreError, UnavailableError
from envserver.episodes.membership import Membership
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.services import Services
from envserver.journal.records import Move, Start
from envserver.journal.store import is_id
from envserver.journal.trajectory import parse_trajectory
from envserver.replication.layer_transfer import LayerTransfer
from envserver.replication.replica import Replica, key_path
from envserver.replication.segments import Header
from envserver.sandbox import SandboxError
from envserver.storage.locations import normalised
from envserver.storage.objects import ObjectStore


def open_store(location: str) -> ObjectStore:
    store = ObjectStore(normalised(location), "the store", StoreError)
    store.make_private()
    return store


class EpisodeRegistry:
    """Its methods raise StoreError."""

    def __init__(self, location: str, member: Membership, services: Services) -> None:
        self.store = open_store(location)
        self.transfer = LayerTransfer(self.store, services.sandboxes.backend, services.layers)
        self.member = member
        self.directories = services.directories
        self.journal = services.journal
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def require_working_store(self) -> None:
        """Some services that call themselves S3 let a second writer create the same object."""
        path = f"trials/{secrets.token_hex(8)}"
        created = [await self.store.create(path, b"") for _ in range(2)]
        await self.store.delete_each([path])
        if created != [True, False]:
            raise StoreError(f"{self.store.location} lacks conditional writes (If-None-Match).")

    def register(self, start: Start) -> Replica:
        """For a new episode. Nothing is sent yet."""
        self.journal.unconfirmed.add(start.trajectory_id)
        header = Header(site=self.member.folder_id, member=self.member.id, origin=start.parent)
        return Replica(self.store, self.journal, start.trajectory_id, header, 0)

    async def read(self, trajectory_id: str) -> Replica | None:
        return await Replica.read(self.store, self.journal, trajectory_id)

    async def find(self, key_digest: str) -> str | None:
        found = (await self.store.get(key_path(key_digest)) or b"").decode(errors="replace")
        return found if is_id(found) else None

    def turn_for(self, trajectory_id: str) -> asyncio.Lock:
        return self._turns.setdefault(trajectory_id, asyncio.Lock())

    async def fetch(self, trajectory_id: str, *, to_end_it: bool = False) -> Replica | None:
        """Brings the episode into this data folder. Gives None if the store does not have it.

        Raises UnavailableError if another node has it, and BlockingIOError if another server of
        this data folder does.
        """
        replica = await self.read(trajectory_id)
        if replica is not None and self.has_all_of(replica):
            return replica
        if trajectory_id in self.journal.unconfirmed:
            await self.discard(trajectory_id)
        if replica is None:
            return None
        header = replica.header
        if header.has_ended:
            if not self.journal.has(trajectory_id):
                self.journal.log_of(trajectory_id).begin_with(await replica.download_records())
            return replica
        is_ours = header.site == self.member.folder_id
        if not (header.is_free or is_ours or self.member.is_gone(header.site)):
            raise UnavailableError("Another node has this episode.")
        await self._take_over(replica, to_end_it=to_end_it)
        return replica

    def confirm(self, trajectory_id: str) -> None:
        """Notes that the store has the episode's ending, so it may move to the lake."""
        self.journal.confirmed.add(trajectory_id)
        self.journal.unconfirmed.discard(trajectory_id)

    async def discard(self, trajectory_id: str) -> None:
        """Deletes the local copy of an episode that moved. Raises BlockingIOError if in use."""
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(EpisodeDirectory.claim(self.directories / trajectory_id).remove)
        self.journal.log_of(trajectory_id).delete()
        self.journal.unconfirmed.discard(trajectory_id)

    def has_all_of(self, replica: Replica) -> bool:
        """Whether this node owns it, and has all of its journal.

        A crash can leave a take-over half done, and a power cut can leave a journal short.
        """
        header, trajectory_id = replica.header, replica.trajectory_id
        size = self.journal.log_of(trajectory_id).size
        return header.site == self.member.folder_id and size >= header.size

    async def _take_over(self, replica: Replica, *, to_end_it: bool) -> None:
        """The claim comes last, so that a failure leaves the episode to others."""
        trajectory_id, header = replica.trajectory_id, replica.header
        records = await replica.download_records()
        trajectory = parse_trajectory(records, replica.folder)
        # What is replayed loses nothing, and neither does the `submit` that ends an episode.
        unsaved = [] if trajectory.needs_replay else [step.intent for step in trajectory.steps]
        lost = [i.step for i in unsaved if i.step > header.saved_steps and i.answer is None]
        move = Move(lost_steps=lost).model_dump_json().encode() + b"\n"

        with contextlib.suppress(FileNotFoundError):  # of a take-over that a crash cut short
            await asyncio.to_thread(EpisodeDirectory.claim(self.directories / trajectory_id).remove)
        try:
            directory = EpisodeDirectory.create(self.directories / trajectory_id)
        except FileExistsError:
            raise BlockingIOError from None
        try:
            if not to_end_it:
                await self.transfer.fetch(replica.folder, header.layers, directory.folder)
            directory.needs_set_up = not header.layers
            directory.write_lease(
                0 if to_end_it else time.time() + trajectory.start.limits["lease_s"]
            )
            ours = {"site": self.member.folder_id, "member": self.member.id, "is_free": False}
            ours |= {"base": header.layers, "top": None, "size": len(records + move)}
            self.journal.unconfirmed.add(trajectory_id)
            await replica.claim(header.model_copy(update=ours), move)
            self.journal.log_of(trajectory_id).begin_with(records + move)
        except BaseException as error:
            await asyncio.to_thread(directory.remove)
            if isinstance(error, SandboxError | OSError):
                raise StoreError(f"The episode could not be taken over. {error}") from error
            if isinstance(error, MovedError):
                raise UnavailableError("Another node has just taken this episode.") from error
            raise
        directory.unlock()
