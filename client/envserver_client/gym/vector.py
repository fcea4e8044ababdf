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
        # Resets go first: one that raises must not take the other episodes' rewards with it.
        ended = [number for number in range(self.num_envs) if self._ended[number]]
        resets = (self.envs[number]._reset(None, self._options[number]) for number in ended)
        transitions: dict[int, Transition] = {
            number: (observation, 0.0, False, False, info)
            for number, (observation, info) in zip(ended, _together(resets), strict=True)
        }
        running = [number for number in range(self.num_envs) if number not in transitions]
        steps = (self.envs[number]._step(actions[number]) for number in running)
        transitions.update(zip(running, _together(steps), strict=True))
        in_order = [transitions[number] for number in range(self.num_envs)]
        observations, rewards, terminated, truncated, each_info = zip(*in_order, strict=True)
        self._observations = list(observations)
        self._ended = np.logical_or(terminated, truncated).tolist()
        infos: Info = {}
        for number, info in enumerate(each_info):
            infos = self._add_info(infos, info, number)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def close_extras(self, **_: Any) -> None:
        for env in self.envs:
            env.close()


def _together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async def gather() -> list[T]:
        return await asyncio.gather(*work)

    return blocking(gather())
