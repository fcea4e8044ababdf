"""Where resets wait when every member is full. Clients take turns, each with its oldest."""

import asyncio
from collections import deque

from envserver.episodes.errors import CapacityError
from envserver.fleet.roster import Member, Roster

Waiter = tuple[asyncio.Future[Member], str | None]


class Queue:
    def __init__(self, roster: Roster, wait_s: float) -> None:
        self._roster = roster
        self._wait_s = wait_s
        self._lines: dict[str, deque[Waiter]] = {}
        """By client, in the order of their turns."""
        self._waiting = 0

    def __len__(self) -> int:
        return self._waiting

    async def wait_for_slot(self, client: str, image: str | None) -> Member:
        """Raises CapacityError."""
        if not self._lines and (member := self._roster.reserve_slot(image)):
            return member
        turn: asyncio.Future[Member] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(client, deque()).append((turn, image))
        self._waiting += 1
        try:
            self.advance()
            return await asyncio.wait_for(turn, self._wait_s)
        except TimeoutError:
            slots = sum(each.status.slots for each in self._roster.members.values())
            raise CapacityError(slots, self._wait_s) from None
        finally:
            self._waiting -= 1

    def advance(self) -> None:
        """Hand out the slots that are free."""
        while self._lines:
            client, line = next(iter(self._lines.items()))
            turn, image = line[0]
            if not turn.done():
                if (member := self._roster.reserve_slot(image)) is None:
                    return
                turn.set_result(member)
                self._lines[client] = self._lines.pop(client)
            line.popleft()
            if not line:
                del self._lines[client]
