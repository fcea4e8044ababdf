"""Decides which member gets a request. All that it knows comes from the members themselves."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from envserver.episodes.errors import UnavailableError, UnknownSessionError
from envserver.fleet.queue import Queue
from envserver.fleet.roster import Member, MemberLostError, Roster
from envserver.fleet.transport import Transport
from envserver_protocol.fleet import PlacementRequest, Search, SecretKind, Whereabouts, member_in

# Long enough for a lost node to be noticed, and under the 60 s that OpenEnv's client waits.
RETRY_FOR_S = 45
FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 1
LOST = "The node that had the episode was lost, and no store has a copy."

T = TypeVar("T")


class Router:
    """A `prefix` is an environment's path, such as `/coding`, or empty for the first one."""

    def __init__(self, roster: Roster, queue: Queue, transport: Transport) -> None:
        self.roster = roster
        self.transport = transport
        self._queue = queue
        self._images: dict[str, Mapping[str, str]] = {}

    async def place(self, prefix: str, request: PlacementRequest, client: str) -> Member:
        """For a reset. Raises CapacityError, UnavailableError or UnknownSessionError."""
        key = request.resume_key
        if key and (holder := await self.search(prefix, "resume", key)):
            return holder
        if request.only_resume:
            raise UnknownSessionError(LOST)
        if request.snapshot and (holder := await self._near_snapshot(prefix, request.snapshot)):
            holder.reserve_slot()
            return holder
        images = await self._images_of(prefix) if request.task_id else {}
        return await self._queue.wait_for_slot(client, images.get(request.task_id or ""))

    def issuer_of(self, kind: SecretKind, secret: str) -> Member | None:
        return self.roster.members.get(member_in(kind, secret) or "")

    async def search(self, prefix: str, kind: SecretKind, secret: str) -> Member | None:
        """The member that has it, or should take it up. None if nobody knows the secret."""
        asked = self.roster.any_member()
        search = Search(kind=kind, secret=secret)
        if asked.status.has_store:
            found = await self._find(asked, prefix, search)
        else:
            found = await self._ask_all(prefix, search)
        if not found.known:
            return None
        chosen = self._near_files(found) or self.roster.reserve_slot() or asked
        if asked.status.has_store and chosen is not asked and chosen.status.id != found.member:
            await self._find(chosen, prefix, search)  # so that it learns the key
        return chosen

    def _near_files(self, found: Whereabouts) -> Member | None:
        """Its holder, or else a member that has its files."""
        neighbours = self.roster.sharing_folder(found.site)
        if found.is_free:
            neighbours = [member for member in neighbours if member.has_room]
        holder = (member for member in neighbours if member.status.id == found.member)
        return next(holder, None) or max(neighbours, key=lambda each: each.free, default=None)

    async def _near_snapshot(self, prefix: str, snapshot: str) -> Member | None:
        """None if it may as well go anywhere."""
        issuer = self.issuer_of("snapshot", snapshot)
        if issuer is not None and issuer.has_room:
            return issuer
        has_store = self.roster.any_member().status.has_store
        folder_id = issuer.status.site if issuer else None
        if folder_id is None and not has_store:
            found = await self._ask_all(prefix, Search(kind="snapshot", secret=snapshot))
            folder_id = found.site
        return self._near_files(Whereabouts(site=folder_id, is_free=has_store))

    async def _find(self, member: Member, prefix: str, search: Search) -> Whereabouts:
        return Whereabouts(**await self.transport.ask(member, f"{prefix}/member/find", search))

    async def _ask_all(self, prefix: str, search: Search) -> Whereabouts:
        """One that does not answer may be the holder, so then only a holder's answer will do."""
        asking = (self._find(each, prefix, search) for each in self.roster.members.values())
        answers = await asyncio.gather(*asking, return_exceptions=True)
        known = [each for each in answers if isinstance(each, Whereabouts) and each.known]
        if known:
            return max(known, key=lambda each: each.member is not None)
        for error in (each for each in answers if isinstance(each, BaseException)):
            raise error
        return Whereabouts()

    async def _images_of(self, prefix: str) -> Mapping[str, str]:
        if prefix not in self._images and self.roster.members:
            with contextlib.suppress(MemberLostError):
                path = f"{prefix}/member/images"
                answer = await self.transport.request(self.roster.any_member(), "GET", path)
                self._images[prefix] = answer.value()
        return self._images.get(prefix, {})


async def with_retries(attempt: Callable[[], Awaitable[T]]) -> T:
    """Tries again while it raises UnavailableError, as when an episode is between two nodes."""
    pause_s, deadline = FIRST_PAUSE_S, None
    while True:
        try:
            return await attempt()
        except UnavailableError:
            deadline = deadline or time.monotonic() + RETRY_FOR_S
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
