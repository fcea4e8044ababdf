"""The members that a gateway knows. Choosing one costs the same however many there are."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable

from envserver.episodes.errors import UnavailableError
from envserver_protocol.fleet import MemberStatus

# The best of a few random ones spreads almost as evenly as the best of all, and does not send
# every gateway to the same member.
SAMPLED = 3
# A client that has been given a slot may never come for it.
ARRIVAL_WITHIN_S = 3


class MemberLostError(UnavailableError):
    """Nobody knows whether it had acted on the request."""

    def __init__(self) -> None:
        super().__init__("The server that had the episode was lost. Resume it.")


class Member:
    def __init__(self, status: MemberStatus) -> None:
        self.status = status
        self.free = status.free
        """As it last reported, less what has been sent to it since."""
        self.has_left = False
        self._reservations: deque[float] = deque()
        """When each slot was reserved that its reports do not count yet."""
        self._waits: set[asyncio.Timeout] = set()

    @property
    def has_room(self) -> bool:
        return self.free > 0 and not self.status.draining

    def reserve_slot(self) -> None:
        self.free -= 1
        self._reservations.append(time.monotonic())

    def learn(self, status: MemberStatus) -> None:
        arrived = status.arrivals - self.status.arrivals
        too_old = time.monotonic() - ARRIVAL_WITHIN_S
        while self._reservations and (arrived > 0 or self._reservations[0] < too_old):
            self._reservations.popleft()
            arrived -= 1
        self.status, self.free = status, status.free - len(self._reservations)

    @contextlib.asynccontextmanager
    async def while_present(self) -> AsyncIterator[None]:
        """Raises MemberLostError when it leaves. One that is cut off would never answer."""
        if self.has_left:
            raise MemberLostError
        try:
            async with asyncio.timeout(None) as wait:
                self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            raise MemberLostError from None

    def leave(self) -> None:
        self.has_left = True
        for wait in self._waits:
            wait.reschedule(0)


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self._all: list[Member] = []
        self._with_room: list[Member] = []
        self._by_folder: dict[str, list[Member]] = {}
        self._with_image: dict[str, list[Member]] = {}
        self._random = random.Random()

    def update(self, statuses: Iterable[MemberStatus]) -> None:
        before, self.members = self.members, {}
        for status in statuses:
            member = before.pop(status.id) if status.id in before else Member(status)
            self.members[status.id] = member
            if status.polls != member.status.polls:
                member.learn(status)
        for member in before.values():
            member.leave()
        self._all = list(self.members.values())
        self._with_room = [member for member in self._all if member.has_room]
        self._by_folder, self._with_image = defaultdict(list), defaultdict(list)
        for member in self._all:
            self._by_folder[member.status.site].append(member)
        for member in self._with_room:
            for image in member.status.images:
                self._with_image[image].append(member)

    def any_member(self) -> Member:
        if not self._all:
            raise UnavailableError("No server has joined yet, or none answers.")
        sample = self._random.sample(self._all, min(SAMPLED, len(self._all)))
        return max(sample, key=lambda member: (not member.status.draining, member.free > 0))

    def one_for_each_folder(self) -> list[Member]:
        return [members[0] for members in self._by_folder.values()]

    def sharing_folder(self, folder_id: str | None) -> list[Member]:
        return self._by_folder.get(folder_id or "", [])

    def reserve_slot(self, image: str | None = None) -> Member | None:
        """None if all are full."""
        holders = self._with_image.get(image or "", [])
        member = self._least_loaded(holders) or self._least_loaded(self._with_room)
        if member is not None:
            member.reserve_slot()
        return member

    def _least_loaded(self, members: list[Member]) -> Member | None:
        """Those that have filled up are dropped from the list as they are met."""
        while members:
            indexes = self._random.sample(range(len(members)), min(SAMPLED, len(members)))
            sample = [members[index] for index in indexes if members[index].has_room]
            for index in sorted(indexes, reverse=True):
                if not members[index].has_room:
                    members[index] = members[-1]
                    members.pop()
            if sample:
                return max(sample, key=lambda member: member.free / member.status.slots)
        return None
