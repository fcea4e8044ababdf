"""A session is a client's seat: it holds one episode after another."""

import asyncio
import secrets

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import OutOfTurnError, UnknownSessionError
from envserver.episodes.runtime import Runtime, choose_task
from envserver.protocol.replies import Metadata, Reply, State, ToolsObservation
from envserver.protocol.requests import Annotation, CallTool, ListTools, Reset


class Session:
    def __init__(self, runtime: Runtime, loaded: LoadedEnvironment) -> None:
        self.id = secrets.token_urlsafe(24)
        self._runtime = runtime
        self._loaded = loaded
        self._episode: Episode | None = None
        self._tool_listings = 0
        self._resetting = asyncio.Lock()
        self._waiting_to_start: asyncio.Timeout | None = None
        self._closed_because: str | None = None

    async def reset(self, reset: Reset) -> Reply:
        choose_task(self._loaded, reset)  # a bad request must not cost the running episode
        async with self._resetting:
            return self._signed((await self._replace_episode(reset)).opening())

    async def ensure_episode(self) -> None:
        """For MCP, which has no reset."""
        async with self._resetting:
            if self._episode is None:
                await self._replace_episode(Reset())

    async def step(self, action: CallTool | ListTools) -> Reply:
        if isinstance(action, CallTool):
            return self._signed(await self._current().step(action))
        self._tool_listings += 1
        observation = ToolsObservation(tools=self._loaded.tool_descriptions)
        metadata = self._episode.metadata() if self._episode else Metadata()
        done = self._episode is not None and self._episode.ending_delivered
        return self._signed(Reply(observation=observation, done=done, metadata=metadata))

    async def finish(self) -> Reply:
        return self._signed(await self._current().finish())

    def annotate(self, annotation: Annotation) -> None:
        self._current().annotate(annotation)

    def state(self) -> State:
        if self._episode is None:
            return State(step_count=self._tool_listings)
        start = self._episode.start
        return State(
            episode_id=start.episode_id,
            step_count=self._episode.steps + self._tool_listings,
            task_id=start.task_id,
            seed=start.seed,
            trajectory_id=start.trajectory_id,
            status=self._episode.status,
        )

    async def close(self, reason: str) -> None:
        self._closed_because = reason
        if self._waiting_to_start is not None and not self._waiting_to_start.expired():
            self._waiting_to_start.reschedule(0)
        async with self._resetting:
            if self._episode is not None:
                await self._episode.abandon(reason)

    async def _replace_episode(self, reset: Reset) -> Episode:
        if self._episode is not None:
            # First, or a full server would wait for the place that this session holds.
            await self._episode.abandon("The session was reset.")
        self._episode = None
        self._tool_listings = 0
        try:
            if self._closed_because is None:
                async with asyncio.timeout(None) as self._waiting_to_start:
                    self._episode = await self._runtime.open_episode(self._loaded, reset)
        except TimeoutError:
            pass
        finally:
            self._waiting_to_start = None
        if self._episode is None:
            raise UnknownSessionError(f"The session has ended. {self._closed_because}")
        return self._episode

    def _current(self) -> Episode:
        if self._episode is None:
            raise OutOfTurnError("There is no episode yet. Reset first.")
        return self._episode

    def _signed(self, reply: Reply) -> Reply:
        reply.metadata.session_id = self.id
        return reply
