"""A session holds one episode after another for a client."""

import asyncio
import contextlib
import functools
import weakref

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import (
    ExpiredError,
    OutOfTurnError,
    ResumeError,
    StorageError,
    UnavailableError,
    UnknownSessionError,
)
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.recovery.keys import key_for
from envserver.episodes.sessions.admission import Admission
from envserver.episodes.sessions.superseding import note_training_step
from envserver.episodes.spec import request_digest
from envserver.journal.records import End
from envserver_protocol.replies import Metadata, Reply, State, ToolDescription, ToolsObservation
from envserver_protocol.requests import Annotation, CallTool, ListTools, Message, Reset

# A reset that is sent again must find the episode that the first is still opening.
_key_turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


class Session:
    def __init__(
        self,
        session_id: str,
        manager: EpisodeManager,
        loaded: LoadedEnvironment,
        admission: Admission,
        *,
        durable: bool,
    ) -> None:
        """A durable one is not tied to a socket, and its id also works after a restart."""
        self.id = session_id
        self._manager = manager
        self._loaded = loaded
        self._admission = admission
        self._own_key = key_for("session", loaded.name, session_id) if durable else None
        self._episode: Episode | None = None
        self._has_key = False
        self._tool_listings = 0
        self._resetting = asyncio.Lock()
        self._waiting_to_start: asyncio.Timeout | None = None
        self._closed_because: str | None = None

    async def reset(self, reset: Reset) -> Reply:
        """A reset that is refused as invalid leaves the running episode as it is."""
        key = reset.resume_key and key_for("resume", self._loaded.name, reset.resume_key)
        keys_turn = _key_turns.setdefault(key, asyncio.Lock()) if key else asyncio.Lock()
        async with self._resetting, keys_turn:
            known = self._manager.keys.find(key) if key else None
            episode = await (self._resume(known, reset) if known else self._begin(reset, key))
            self._has_key = key is not None
        return self._signed(await episode.opening())

    def set_connected(self, connected: bool) -> None:
        """Between HTTP requests nobody can tell whether a client is thinking or has gone."""
        episode = self._episode
        if self._has_key and episode is not None and episode.holder is self and episode.end is None:
            (episode.clock.run if connected else episode.clock.pause)()

    async def ensure_episode(self) -> None:
        """For MCP, which has no reset."""
        async with self._resetting:
            if await self._held() is None:
                await self._begin(Reset(), None)

    @property
    def tools(self) -> list[ToolDescription]:
        """Those of its task. Before a reset, all of the environment's."""
        return self._episode.start.tools_shown if self._episode else self._loaded.tool_descriptions

    @property
    def is_conversation(self) -> bool:
        return self._episode.start.is_conversation if self._episode else self._loaded.converses

    async def step(self, action: CallTool | Message | ListTools) -> Reply:
        action = action.as_call() if isinstance(action, Message) else action
        if isinstance(action, CallTool):
            return self._signed(await self._admission.step(await self.episode(), action))
        episode = await self._held()
        self._tool_listings += 1
        variety = action.variety
        tools = self.tools if variety is None else self._loaded.descriptions_in(variety)
        return self._signed(
            Reply(
                observation=ToolsObservation(tools=tools),
                done=episode is not None and episode.ending_delivered,
                metadata=episode.metadata() if episode else Metadata(),
            )
        )

    async def finish(self) -> Reply:
        self._admission.playing(episode := await self.episode())
        return self._signed(await episode.finish())

    async def snapshot(self) -> str:
        episode, replicator = await self.episode(), self._manager.replicator
        snapshot = await self._admission.snapshot(episode, self._manager.limits.snapshot_s)
        if replicator:
            # A fork has the work of these steps, so its parent must never come to have lost it.
            if episode.replica and not await episode.replica.checkpoint():
                raise StorageError("The snapshot could not be stored, and the episode goes on.")
            await replicator.send_snapshot(snapshot)
        return snapshot

    async def annotate(self, annotation: Annotation) -> None:
        self._admission.annotate(await self.episode(), annotation)

    async def state(self) -> State:
        episode = await self._held()
        if episode is None:
            return State(step_count=self._tool_listings)
        return State(
            episode_id=episode.start.episode_id,
            step_count=episode.steps + self._tool_listings,
            task_id=episode.start.task_id,
            seed=episode.start.seed,
            trajectory_id=episode.start.trajectory_id,
            status=episode.status,
        )

    async def close(self, ending: End, *, keep_resumable: bool) -> None:
        self._closed_because = ending.reason
        if self._waiting_to_start is not None and not self._waiting_to_start.expired():
            self._waiting_to_start.reschedule(0)
        async with self._resetting:
            episode = self._episode
            if keep_resumable and episode is not None and episode.resumable:
                if episode.holder is self:
                    self._manager.detach(episode)
            elif not keep_resumable or episode is not None:
                await self._end_episode(ending)

    async def episode(self) -> Episode:
        episode = await self._held()
        if episode is None:
            raise OutOfTurnError("There is no episode yet. Reset first.")
        if episode.holder is not self:
            cause = self._closed_because or "A newer connection has resumed this episode."
            raise UnknownSessionError(f"This session no longer has the episode. {cause}")
        return episode

    async def _held(self) -> Episode | None:
        """After a restart, this is where a durable session finds its episode again."""
        key, episode = self._own_key, self._episode
        has_left = episode is not None and episode.has_left and self._closed_because is None
        if (episode is None or has_left) and key and (known := self._manager.keys.find(key)):
            self._episode = await self._manager.resume(self._loaded, known)
            # If a key has resumed it since, that connection is the newer one.
            if self._episode.holder is None:
                self._manager.attach(self._episode, self)
        return self._episode

    async def _resume(self, trajectory_id: str, reset: Reset) -> Episode:
        episode = await self._manager.resume(self._loaded, trajectory_id)
        if episode.start.request not in (None, request_digest(reset)):  # a power cut can take it
            raise ResumeError(
                "The resume_key belongs to a reset with other arguments. Send the same ones, or "
                "use a new key for a new episode."
            )
        self._require_open()
        self._manager.attach(episode, self)
        self._admission.playing(episode)
        previous = self._episode
        if previous is not None and previous is not episode and previous.holder is self:
            await previous.abandon("The session was reset.")
        self._hold(episode, None)
        return episode

    async def _begin(self, reset: Reset, key: str | None) -> Episode:
        if self._manager.is_draining:
            raise UnavailableError("The server is being drained, and starts no episode.")
        if self._manager.replicator and reset.snapshot:
            await self._manager.replicator.fetch_snapshot(self._loaded, reset.snapshot)
        checking = functools.partial(self._manager.spec_for, self._loaded, reset)
        spec = await self._loaded.catalog.off_loop(checking)
        self._admission.check(reset)
        # First, or a full server would wait for the slot that this session holds.
        await self._end_episode(End(status="abandoned", reason="The session was reset."))
        self._episode = None
        self._require_open()
        try:
            with self._admission.opening(reset) as admitted:
                async with asyncio.timeout(None) as self._waiting_to_start:
                    episode = await self._manager.start_episode(spec, reset)
                admitted(episode)
        except TimeoutError:
            self._require_open()
            raise
        finally:
            self._waiting_to_start = None
        self._manager.attach(episode, self)
        try:
            self._hold(episode, key)
            note_training_step(self._manager.data, episode.start)
        except OSError as error:
            await episode.abandon("Its key could not be stored.")
            if isinstance(error, FileExistsError):
                raise UnavailableError("Another server is opening this episode.") from error
            raise StorageError(f"The episode could not be stored: {error.strerror}.") from error
        return episode

    def _hold(self, episode: Episode, key: str | None) -> None:
        self._episode, self._tool_listings = episode, 0
        if key is not None:
            self._manager.make_resumable(episode, key)
        if self._own_key is not None:
            self._manager.keys.forget(self._own_key)
            self._manager.make_resumable(episode, self._own_key)

    async def _end_episode(self, ending: End) -> None:
        with contextlib.suppress(ExpiredError, ResumeError):  # then there is none to end
            episode = await self._held()
            if episode is not None and episode.holder is self:
                await episode.abandon(ending)
        if self._own_key is not None:
            self._manager.keys.forget(self._own_key)

    def _require_open(self) -> None:
        if self._closed_because is not None:
            raise UnavailableError(f"The session has ended. {self._closed_because}")

    def _signed(self, reply: Reply) -> Reply:
        reply.metadata.session_id = self.id
        return reply
