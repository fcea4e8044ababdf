"""One episode at a time, as a Gymnasium environment."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium

from envserver_client.background import blocking
from envserver_client.connection import Connection, close_when_dropped
from envserver_client.errors import EpisodeLostError, RequestError
from envserver_client.gym.spaces import AnyText, ToolCalls
from envserver_client.target import Target, Tasks

Info = dict[str, Any]
Transition = tuple[str, float, bool, bool, Info]


class GymEnv(gymnasium.Env[str, dict[str, Any]]):
    """An observation is the text that a model reads, and an action is a tool call or a message.

    An episode that the infrastructure broke is truncated with a reward of NaN, never 0.
    """

    def __init__(
        self,
        environment: str | None = None,
        url: str | None = None,
        *,
        token: str | None = None,
        tasks: Tasks | None = None,
        trust_tasks: bool = False,
        split: str | None = None,
        level: int | None = None,
        render_mode: None = None,
    ) -> None:
        target = Target.of(environment, url, token, tasks, trust_tasks=trust_tasks)
        self._connection = Connection(target)
        close_when_dropped(self, self._connection)
        self._defaults = {"split": split, "level": level}
        self._running = False
        self.observation_space = AnyText()
        is_conversation = bool(blocking(blocking(target.server()).speech_tools()))
        tools = blocking(self._connection.tools())
        self.action_space = ToolCalls(tools, is_conversation=is_conversation)
        self.trajectory_id: str | None = None
        """Of the latest episode. It is not in `info`, which must repeat for a seed."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """`options` are reset arguments, such as `task_id`."""
        return blocking(self._reset(seed, options))

    def step(self, action: dict[str, Any]) -> Transition:
        """A call that is outside the action space gives an error to read, as for a model."""
        return blocking(self._step(action))

    def close(self) -> None:
        self._running = False
        blocking(self._connection.close())

    async def _reset(self, seed: int | None, options: Info | None) -> tuple[str, Info]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        start = await self._connection.reset({**self._defaults, "seed": seed, **(options or {})})
        self._running = True
        self.trajectory_id = start.metadata.get("trajectory_id")
        return start.text, {"task_id": start.observation.get("task_id"), "status": "running"}

    async def _step(self, action: object) -> Transition:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset first.")
        if isinstance(action, Mapping):
            # With an earlier step's number in it, a policy would be paid that step's reward again.
            action = {key: value for key, value in action.items() if key != "metadata"}
        try:
            step = await self._connection.step(action)
        except RequestError as error:
            return f"Error: {error}", 0.0, False, False, {"status": "running"}
        except EpisodeLostError as error:
            self._running = False
            return "", math.nan, False, True, {"status": "error", "reason": str(error)}

        self._running = not step.done
        info = {key: step.metadata.get(key) for key in ("status", "score", "reason")}
        info |= {key: step.observation.get(key) for key in ("result", "error")}
        truncated = step.done and info["status"] not in ("submitted", None)
        reward = math.nan if step.reward is None and step.done else float(step.reward or 0)
        return step.text, reward, step.done and not truncated, truncated, _without_nulls(info)


def _without_nulls(info: Mapping[str, Any]) -> Info:
    return {key: value for key, value in info.items() if value is not None}
