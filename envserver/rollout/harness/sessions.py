"""OpenEnv's `ResourceSessionFactory`, for TRL's `HarnessAsyncGRPOTrainer`."""

import atexit
import concurrent.futures
import contextlib
import functools
import os
import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from openenv.core.env_server.mcp_types import Tool
from openenv.core.harness import (
    ResourceSession,
    ResourceSessionFactory,
    ToolResult,
    TrainingTrace,
    VerifyResult,
)

from envserver.environment.errors import UnknownTaskError
from envserver.environment.task import former_prompt
from envserver.environment.tools import say_tool
from envserver.episodes.episode import Episode
from envserver.episodes.errors import OutOfTurnError
from envserver.episodes.manager import EpisodeManager
from envserver.journal.records import End
from envserver.llm.endpoint import Endpoint
from envserver.rollout.harness.capture import Capture
from envserver.rollout.harness.definition import Harness
from envserver.rollout.harness.playing import Played, install, play
from envserver.rollout.harness.settings import SessionSettings
from envserver.wrappers.loading import load_any
from envserver_client.background import begin, blocking
from envserver_client.training.messages import TaskPrompt, as_messages, text_of
from envserver_protocol.errors import EnvserverError
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import CallTool, Reset

STOPPED = 124
"""The exit code of a harness that a limit has ended, as `timeout` gives it."""


class Session(ResourceSession):  # type: ignore[misc]
    """Its methods block, and may be called from any thread."""

    def __init__(
        self, episode: Episode, harness: Harness, capture: Capture, grade_last_message: bool
    ) -> None:
        self._episode = episode
        self._play = functools.partial(play, episode, harness, capture, grade_last_message)
        self._playing: concurrent.futures.Future[Played] | None = None

    def wait_for_completion(self, timeout_s: float | None = None) -> int:
        """After TimeoutError, the episode has been graded as it stood."""
        self._playing = self._playing or begin(self._play())
        try:
            exit_code = self._playing.result(timeout_s).exit_code
        except TimeoutError:
            blocking(self._stop(f"The trainer stopped it after {timeout_s:g} s."))
            self._playing.result()
            raise
        except EnvserverError as error:  # so that a later `verify` gives no reward for it
            blocking(self._episode.abandon(End(status="error", reason=str(error))))
            raise
        return STOPPED if exit_code is None else exit_code

    def fetch_training_trace(self) -> TrainingTrace:
        """Raises ValueError, with the reason, if there is none."""
        if self._playing is None:
            raise ValueError("The harness has not run. Call `wait_for_completion` first.")
        recording = self._playing.result().recording
        if recording.trace is None:
            raise ValueError(recording.why_untrainable)
        return recording.trace

    def fetch_proxy_trace(self) -> Any:
        return self.fetch_training_trace().to_trace_entries()

    def initial_messages(self) -> list[dict[str, Any]]:
        return [{"role": "user", "content": self._episode.start.prompt}]

    def list_tools(self) -> list[Tool]:
        start = self._episode.start
        speech = [say_tool()] if start.is_conversation else []
        return [Tool(**tool.model_dump()) for tool in (*start.tools, *speech)]

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            reply = blocking(self._episode.step(CallTool(tool_name=name, arguments=arguments)))
        except OutOfTurnError as error:
            return ToolResult(done=True, error=str(error))
        observation = reply.observation
        assert isinstance(observation, StepObservation)
        return ToolResult(
            data=observation.result and observation.result.text,
            error=observation.error and observation.error.message,
            done=reply.done,
        )

    def verify(self, transcript: object, final_state: object = None) -> VerifyResult:
        metadata = blocking(self._episode.finish()).metadata
        return VerifyResult(
            env_reward=metadata.score.reward if metadata.score else None,
            done=True,
            metrics=metadata.score.parts if metadata.score else {},
            artifacts={"trajectory_id": metadata.trajectory_id},
        )

    def close(self) -> None:
        blocking(self._episode.abandon(End(status="abandoned", reason="The trainer closed it.")))

    async def _stop(self, reason: str) -> None:
        self._episode.truncate(reason)


class SessionFactory(ResourceSessionFactory):  # type: ignore[misc]
    """It runs the sandboxes in this process, until that ends."""

    def __init__(self, settings: SessionSettings, sampling: Mapping[str, object]) -> None:
        self.model = settings.model
        """TRL sets it to each new adapter's name."""
        self._settings = settings
        self._sampling = sampling
        self._endpoint = Endpoint(settings.url, os.environ.get("OPENAI_API_KEY"))
        self._loaded = load_any(
            settings.environment, replace(settings.tasks, data=settings.data), settings.host
        )
        catalog = self._loaded.catalog
        self._split = catalog.splits[0] if settings.split is None else settings.split
        self._tasks = catalog.tasks(self._split)
        self._stack = contextlib.AsyncExitStack()
        atexit.register(self.close)
        self._manager = blocking(self._open())

    def create(self, task: Any, seed: int | None = None, episode_id: str | None = None) -> Session:
        """`task` is a row's `prompt`. Sessions with one seed get one task and one harness."""
        prompt = text_of(as_messages(task, "user")[-1])
        if not (task_ids := self._ids_with(prompt)):
            raise EnvserverError(
                f"{self._loaded.name} has no task with the prompt {prompt!r:.100} in the split "
                f"{self._split!r}. Make the rows with `trl.dataset`, and give both the same tasks "
                "and split."
            )
        dice = random.Random(seed)
        labels = {"model": self.model, "group": seed, **self._settings.labels}
        task_id = dice.choice(task_ids)
        reset = Reset(
            task_id=task_id, split=self._split, seed=seed, episode_id=episode_id, labels=labels
        )
        capture = Capture(self._endpoint, self.model, self._sampling, self._manager.limits.steps)
        episode = blocking(self._manager.open_episode(self._loaded, reset))
        harness = dice.choice(self._settings.harnesses)
        return Session(episode, harness, capture, self._settings.grade_last_message)

    def close(self) -> None:
        atexit.unregister(self.close)
        blocking(self._stack.aclose())

    def _ids_with(self, prompt: str) -> list[str]:
        if isinstance(prompt, TaskPrompt):
            with contextlib.suppress(UnknownTaskError):
                if self._loaded.catalog.with_id(prompt.task_id, self._split).prompt == prompt:
                    return [prompt.task_id]
        return self._by_prompt.get(hash(prompt), [])

    @functools.cached_property
    def _by_prompt(self) -> dict[int, list[str]]:
        """By its hash, since the prompts of a large source would fill the memory."""
        ids = defaultdict(list)
        for task in self._tasks:
            for prompt in {task.prompt, former_prompt(task)}:
                ids[hash(prompt)].append(task.id)
        return ids

    async def _open(self) -> EpisodeManager:
        self._stack.push_async_callback(self._endpoint.close)
        manager = await self._stack.enter_async_context(self._settings.opening(self._loaded))
        await install(manager, self._settings.harnesses)
        return manager
