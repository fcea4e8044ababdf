"""How a fleet keeps episodes in a store that outlives a node. `envserver.replication` does it."""

import asyncio
from collections.abc import Callable, Container
from typing import Protocol

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.membership import Membership
from envserver.episodes.services import Services


class Replicator(Protocol):
    """Its coroutines raise StoreError."""

    def register(self, episode: Episode) -> None:
        """Give a new episode its `replica`."""

    def turn_for(self, trajectory_id: str) -> asyncio.Lock:
        """Hold it around `take_over`."""

    async def take_over(
        self, loaded: LoadedEnvironment, trajectory_id: str, load: Callable[[], Episode]
    ) -> Episode:
        """Bring an episode into this data folder, `load` it from there, and give it its `replica`.

        Raises UnavailableError if another node has it, and BlockingIOError if a neighbour does.
        """

    async def send_snapshot(self, snapshot_id: str) -> None: ...

    async def fetch_snapshot(self, loaded: LoadedEnvironment, snapshot_id: str) -> None: ...

    def checkpoint_if_due(self, episode: Episode) -> None: ...

    async def clean_up(self, live: Container[str]) -> None:
        """After episodes other than these, which nobody is playing."""


class Store(Protocol):
    @property
    def location(self) -> str:
        """A folder, or a bucket's address."""

    async def open(self, member: Membership, services: Services) -> Replicator: ...
