"""Finds sessions by their secret ids, and ends those that nobody uses."""

import asyncio
import contextlib
from collections.abc import Iterator

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import UnknownSessionError
from envserver.episodes.runtime import Runtime
from envserver.episodes.session import Session
from envserver.protocol.replies import State


class Sessions:
    """One environment's sessions. Each lives while it is held, and then for the lease.

    Holding and expiring never wait, so a session is either renewed or gone.
    """

    def __init__(self, runtime: Runtime, loaded: LoadedEnvironment) -> None:
        self.runtime = runtime
        self.loaded = loaded
        self._sessions: dict[str, Session] = {}
        self._holders: dict[str, int] = {}
        self._leases: dict[str, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._sessions)

    def create(self) -> str:
        session = Session(self.runtime, self.loaded)
        self._sessions[session.id] = session
        self._start_lease(session.id)
        return session.id

    @contextlib.contextmanager
    def hold(self, session_id: str) -> Iterator[Session]:
        """Raises UnknownSessionError."""
        if session_id not in self._sessions:
            raise UnknownSessionError(
                "No session has this session_id. It was closed, or it was unused for its lease of "
                f"{self.runtime.limits.lease_s:g} s (--lease). Reset without it to start anew."
            )
        self._cancel_lease(session_id)
        self._holders[session_id] = self._holders.get(session_id, 0) + 1
        try:
            yield self._sessions[session_id]
        finally:
            self._holders[session_id] -= 1
            if not self._holders[session_id]:
                del self._holders[session_id]
                if session_id in self._sessions:
                    self._start_lease(session_id)

    def close(self, session_id: str, reason: str) -> None:
        """The session is gone at once, and its episode ends in the background."""
        self._cancel_lease(session_id)
        if session := self._sessions.pop(session_id, None):
            self.runtime.background.start(session.close(reason))

    async def close_and_wait(self, session_id: str) -> State:
        """For a client's request. Gives the last state, or raises UnknownSessionError."""
        with self.hold(session_id) as session:
            del self._sessions[session_id]
        await asyncio.shield(self.runtime.background.start(session.close("The client closed it.")))
        return session.state()

    def close_all(self, reason: str) -> None:
        for session_id in list(self._sessions):
            self.close(session_id, reason)

    def _start_lease(self, session_id: str) -> None:
        lease_s = self.runtime.limits.lease_s
        self._leases[session_id] = asyncio.get_running_loop().call_later(
            lease_s, self.close, session_id, f"Its lease of {lease_s:g} s expired (--lease)."
        )

    def _cancel_lease(self, session_id: str) -> None:
        if lease := self._leases.pop(session_id, None):
            lease.cancel()
