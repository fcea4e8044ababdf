"""Where a server can count, or refuse, all that makes it keep something for a client."""

import contextlib
from collections.abc import Callable, Iterator

from envserver.episodes.episode import Episode
from envserver_protocol.replies import Reply
from envserver_protocol.requests import Annotation, CallTool, Reset


class Admission:
    """This one allows everything. A public server has its own."""

    def check(self, reset: Reset) -> None:
        """Before the session's running episode is ended for it."""

    @contextlib.contextmanager
    def opening(self, reset: Reset) -> Iterator[Callable[[Episode], None]]:
        """Surrounds the start of an episode, and is told of it."""
        yield lambda episode: None

    def playing(self, episode: Episode) -> None:
        """The client has taken up an episode that began earlier."""

    def check_own_route(self) -> None:
        """Before a route of the environment's own, whose sandboxes belong to no episode."""

    def sharing(self) -> None:
        """Before an episode gets another address."""

    async def step(self, episode: Episode, action: CallTool) -> Reply:
        return await episode.step(action)

    def annotate(self, episode: Episode, annotation: Annotation) -> None:
        episode.annotate(annotation)

    async def snapshot(self, episode: Episode, lifetime_s: float) -> str:
        return await episode.snapshot(lifetime_s)


ADMIT_ALL = Admission()
