"""Many episodes whose steps run at the same time."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envserver_client.background import blocking
from envserver_client.gym.env import GymEnv, Info, Transition

T = TypeVar("T")


class GymVectorEnv(VectorEnv[Any, Any, Any]):
    """Observations and actions are tuples. An episode that ends is reset by the next step."""

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.num_envs = num_envs
        self.envs = [GymEnv(**arguments) for _ in range(num_envs)]
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observations = [""] * num_envs
        self._ended = [False] * num_envs
        self._options: list[Info] = [{}] * num_envs

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[tuple[str, ...], Info]:
        """One seed `n` gives the episodes `n`, `n + 1` and so on.

        `options` also hold for the automatic resets, and `reset_mask` picks which to reset.
        """
        options = dict(options or {})
        chosen = np.flatnonzero(options.pop("reset_mask", [True] * self.num_envs)).tolist()
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + number for number in range(self.num_envs)]
        starts = _together(self.envs[number]._reset(seed[number], options) for number in chosen)
        infos: Info = {}
        for number, (observation, info) in zip(chosen, starts, strict=True):
            self._observations[number], self._ended[number] = observation, False
            self._options[number] = options
            infos = self._add_info(infos, info, number)
        return tuple(self._observations), infos

    def step(self, actions: Sequence[object]) -> tuple[tuple[str, ...], Any, Any, Any, Info]:
        if len(actions) != self.num_envs:
            raise ValueError(f"Give {self.num_envs} actions, one for each, not {len(actions)}.")
        transitions = _together(map(self._advance, range(self.num_envs), actions))
        observations, rewards, terminated, truncated, each_info = zip(*transitions, strict=True)
        self._observations = list(observations)
        infos: Info = {}
        for number, info in enumerate(each_info):
            infos = self._add_info(infos, info, number)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def close_extras(self, **_: Any) -> None:
        for env in self.envs:
            env.close()

    async def _advance(self, number: int, action: object) -> Transition:
        if self._ended[number]:
            observation, info = await self.envs[number]._reset(None, self._options[number])
            transition: Transition = (observation, 0.0, False, False, info)
        else:
            transition = await self.envs[number]._step(action)
        self._ended[number] = transition[2] or transition[3]
        return transition


def _together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async def gather() -> list[T]:
        return await asyncio.gather(*work)

    return blocking(gather())
