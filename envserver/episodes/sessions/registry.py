"""Finds sessions by their secret ids, and ends those that nobody uses."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import UnknownSessionError
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.recovery import cleanup
from envserver.episodes.recovery.keys import digest_of, key_for
from envserver.episodes.sessions.admission import ADMIT_ALL, Admission
from envserver.episodes.sessions.session import Session
from envserver.journal.records import End
from envserver_protocol.replies import State


class Sessions:
    """One environment's sessions. Each lives while it is held, and then for the lease.

    Holding and expiring never wait, so a session is either renewed or gone.
    """

    def __init__(
        self, manager: EpisodeManager, loaded: LoadedEnvironment, admission: Admission = ADMIT_ALL
    ) -> None:
        self.manager = manager
        self.loaded = loaded
        self.admission = admission
        self._sessions: dict[str, Session] = {}
        self._closing: set[str] = set()
        self._holders: dict[str, int] = {}
        self._leases: dict[str, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._sessions)

    def create(self, *, durable: bool = True) -> str:
        prefix = self.manager.member.secret_prefix if self.manager.member else ""
        return self._add(prefix + secrets.token_urlsafe(24), durable=durable)

    @contextlib.contextmanager
    def hold(self, session_id: str) -> Iterator[Session]:
        """Raises UnknownSessionError."""
        if session_id not in self._sessions:
            self._revive(session_id)
        self._cancel_lease(session_id)
        self._holders[session_id] = self._holders.get(session_id, 0) + 1
        self._sessions[session_id].set_connected(True)
        try:
            yield self._sessions[session_id]
        finally:
            self._holders[session_id] -= 1
            if not self._holders[session_id]:
                del self._holders[session_id]
                if session_id in self._sessions:
                    self._sessions[session_id].set_connected(False)
                    self._start_lease(session_id)

    async def share(self, episode: Episode) -> str:
        """A secret for `shared_episode`, which also works after a restart."""
        self.admission.sharing()
        member = self.manager.member
        secret = f"{member.id if member else ''}{secrets.token_hex(24)}"[:48]
        key = self._shared_key(secret)
        self.manager.keys.add(key, episode.start.trajectory_id)
        if episode.replica is not None:
            episode.replica.add_key(digest_of(key))
            await episode.publish()
        return secret

    async def shared_episode(self, secret: str) -> Episode:
        """Raises UnknownSessionError, or what `EpisodeManager.resume` does."""
        if (trajectory_id := self.manager.keys.find(self._shared_key(secret))) is None:
            raise UnknownSessionError("No episode is shared at this address.")
        return await self.manager.resume(self.loaded, trajectory_id)

    def _shared_key(self, secret: str) -> str:
        return key_for("shared", self.loaded.name, secret)

    def close(self, session_id: str, reason: str) -> None:
        """The session is gone at once, and its episode ends in the background."""
        self._close(session_id, End(status="abandoned", reason=reason), keep_resumable=False)

    def leave(self, session_id: str, reason: str) -> None:
        """Like `close`, but an episode that can be resumed is only detached."""
        self._close(session_id, End(status="abandoned", reason=reason), keep_resumable=True)

    def leave_all(self, reason: str) -> None:
        for session_id in list(self._sessions):
            self.leave(session_id, reason)

    async def close_and_wait(self, session_id: str) -> State:
        """For a client's request. Gives the last state, or raises UnknownSessionError."""
        with self.hold(session_id) as session:
            ending = End(status="abandoned", reason="The client closed it.")
            closing = self._close(session_id, ending, keep_resumable=False)
        assert closing is not None
        await asyncio.shield(closing)
        return await session.state()

    def _add(self, session_id: str, *, durable: bool) -> str:
        self._sessions[session_id] = Session(
            session_id, self.manager, self.loaded, self.admission, durable=durable
        )
        self._start_lease(session_id)
        return session_id

    def _revive(self, session_id: str) -> None:
        """One of a server that has stopped or died."""
        stored = self.manager.keys.find(key_for("session", self.loaded.name, session_id))
        if stored is None or session_id in self._closing:
            raise UnknownSessionError(
                "No session has this session_id. It was closed, or it was unused for its lease of "
                f"{self.manager.limits.lease_s:g} s (--lease). Reset without it to start anew."
            )
        self._add(session_id, durable=True)

    def _close(
        self, session_id: str, ending: End, *, keep_resumable: bool
    ) -> asyncio.Task[object] | None:
        self._cancel_lease(session_id)
        session = self._sessions.pop(session_id, None)
        if session is None:
            return None
        self._closing.add(session_id)
        closing = self.manager.background.start(
            session.close(ending, keep_resumable=keep_resumable)
        )
        closing.add_done_callback(lambda _: self._closing.discard(session_id))
        return closing

    def _start_lease(self, session_id: str) -> None:
        lease_s = self.manager.limits.lease_s
        self._leases[session_id] = asyncio.get_running_loop().call_later(
            lease_s,
            lambda: self._close(session_id, cleanup.expired(lease_s), keep_resumable=False),
        )

    def _cancel_lease(self, session_id: str) -> None:
        if lease := self._leases.pop(session_id, None):
            lease.cancel()
