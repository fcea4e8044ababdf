"""The cluster simulator as a Gymnasium environment that runs in this process.

Importing this registers `envserver/Scheduling-v0`, for `gymnasium.make` and `make_vec`.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envserver_mlops.scheduling.arrays import Array
from envserver_mlops.scheduling.generation import generate
from envserver_mlops.scheduling.numeric import (
    CLOCK_FEATURES,
    JOB_FEATURES,
    NODE_FEATURES,
    NumericBatch,
)
from envserver_mlops.scheduling.simulator import OVERLOAD
from envserver_mlops.scheduling.world import World

__all__ = [
    "CLOCK_FEATURES",
    "JOB_FEATURES",
    "NODE_FEATURES",
    "SchedulingEnv",
    "SchedulingVectorEnv",
]

Observation = dict[str, Array]
Info = dict[str, Any]


class _Clusters:
    """What the single and the vector environment share."""

    def __init__(self, level: int, world: World | None) -> None:
        self._level, self._world = level, world
        self._batch = NumericBatch([world or generate(level, 0)])
        self._is_reset = False

    def action_masks(self) -> Array:
        """Flags of the actions that are possible now."""
        return self._batch.masks.copy()

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        shapes = {name: part.shape[1:] for name, part in self._batch.observation().items()}
        parts: dict[str, spaces.Space[Any]] = {
            name: spaces.MultiBinary(shape) if name == "placement" else spaces.Box(0, 1, shape)
            for name, shape in shapes.items()
        }
        return spaces.Dict(parts), spaces.Discrete(self._batch.actions)

    def _draw(self, generator: np.random.Generator) -> World:
        return self._world or generate(self._level, int(generator.integers(2**63)))

    def _start(self, generators: Sequence[np.random.Generator]) -> tuple[Observation, Info]:
        self._batch, self._is_reset = NumericBatch(list(map(self._draw, generators))), True
        return self._batch.observation(), self._info(np.zeros(len(generators), bool))

    def _checked(self, actions: object, shape: tuple[int, ...]) -> Array:
        if not self._is_reset:
            raise ResetNeeded("call reset() before step(), and after an episode has ended")
        given, count = np.asarray(actions), self._batch.actions
        is_whole = given.shape == shape and given.dtype.kind in "iu"
        if not (is_whole and given.min() >= 0 and given.max() < count):
            raise InvalidAction(f"give integers from 0 to {count - 1} in the shape {shape}")
        return given.astype(int).reshape(-1)

    def _info(self, is_refused: Array) -> Info:
        return {
            "action_mask": self._batch.masks.astype(np.int8),  # as `Discrete.sample` wants it
            "refused": is_refused,
            "penalty": self._batch.penalty.copy(),
            "overload_minutes": self._batch.simulator.totals[:, OVERLOAD].copy(),
        }


class SchedulingEnv(_Clusters, gymnasium.Env[Observation, int]):
    """One cluster. Each episode has a new world of that `level`, unless a `world` is given."""

    def __init__(self, level: int = 1, world: World | None = None) -> None:
        super().__init__(level, world)
        self.observation_space, self.action_space = self._spaces()

    @property
    def world(self) -> World:
        """That of this episode, to play a baseline in. It holds the future."""
        return self._batch.simulator.worlds[0]

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        observation, info = self._start([self.np_random])
        return _only(observation), _only(info)

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        rewards, has_ended, is_refused = self._batch.step(self._checked(action, ()))
        self._is_reset = not has_ended[0]
        observation, info = _only(self._batch.observation()), _only(self._info(is_refused))
        return observation, float(rewards[0]), bool(has_ended[0]), False, info

    def action_masks(self) -> Array:
        return np.asarray(super().action_masks()[0])


class SchedulingVectorEnv(_Clusters, VectorEnv[Observation, Array, Array]):
    """Gives the episodes of a `SyncVectorEnv` over `SchedulingEnv`, from one batch of arrays."""

    def __init__(self, num_envs: int = 1, level: int = 1, world: World | None = None) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        super().__init__(level, world)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._generators = [seeding.np_random()[0] for _ in range(num_envs)]
        self._ended = np.zeros(0, int)

    @property
    def worlds(self) -> list[World]:
        return list(self._batch.simulator.worlds)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """One seed stands for it and those that follow it."""
        if options:
            raise ValueError(f"reset takes no options, and was given {', '.join(options)}")
        if seed is not None:
            seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
            if len(seeds) != self.num_envs:
                raise ValueError(f"give one seed or {self.num_envs}, not {len(seeds)}")
            self._generators = [seeding.np_random(int(each))[0] for each in seeds]
        self._ended = np.zeros(0, int)
        return self._start(self._generators)

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        actions = self._checked(actions, (self.num_envs,))
        worlds = [self._draw(self._generators[row]) for row in self._ended]
        rewards, has_ended, is_refused = self._batch.step(actions, self._ended, worlds)
        self._ended = np.flatnonzero(has_ended)
        never = np.zeros(self.num_envs, bool)
        return self._batch.observation(), rewards, has_ended, never, self._info(is_refused)

    def _info(self, is_refused: Array) -> Info:
        """Gymnasium's wrappers read from `_NAME` which environments have a `NAME`."""
        info = super()._info(is_refused)
        return info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}


def _only(batch: dict[str, Array]) -> dict[str, Any]:
    return {name: part[0] if part.ndim > 1 else part.item() for name, part in batch.items()}


gymnasium.register(
    "envserver/Scheduling-v0",
    entry_point=f"{__name__}:SchedulingEnv",
    vector_entry_point=f"{__name__}:SchedulingVectorEnv",
)
